"""awaits=True: real invocations of coroutines, and the time that they spend suspended."""

import asyncio
import contextlib
import contextvars
import gc
import tracemalloc
import types

import pytest

from support import in_threads


@types.coroutine
def pause():
    yield


def step(coroutine):
    with contextlib.suppress(StopIteration, StopAsyncIteration):
        coroutine.send(None)


@pytest.fixture
def profile(new_profile, clock):
    return new_profile(clock, 1.0, builtins=False, awaits=True, threads="all")


@pytest.fixture
def fetch(clock):
    async def fetch(waits=2):
        for _ in range(waits):
            clock.now += 1
            await pause()

    return fetch


def figures(profile, name):
    """Calls, primitive calls, total time, invocations and suspended time."""
    (f,) = (f for f in profile.recording().functions if f.name.rpartition(".")[2] == name)
    return f.calls, f.primitive_calls, f.total_time, f.invocations, f.suspended_time


def test_each_resume_is_a_call_of_one_invocation(profile, clock, fetch):
    with profile:
        run = fetch()
        for _ in range(3):
            step(run)
            clock.now += 10
    assert figures(profile, "fetch") == (3, 3, 2, 1, 20)
    assert figures(profile, "pause") == (4, 4, 0, 2, 20)
    assert figures(profile, "step")[3:] == (0, 0)


def test_without_the_option_there_are_no_such_figures(new_profile, fetch):
    with new_profile() as profile:
        step(fetch(0))
    assert figures(profile, "fetch")[3:] == (None, None)


def test_overlapping_runs_add_up_and_are_not_recursion(profile, clock, fetch):
    with profile:
        runs = [fetch(1) for _ in range(100)]
        for run in runs:
            step(run)
        clock.now += 10
        for run in runs:
            step(run)
    assert figures(profile, "fetch") == (200, 200, 100, 100, sum(range(10, 110)))


def test_a_coroutine_that_awaits_itself_waits_once(profile, clock):
    async def descend(depth):
        await (descend(depth - 1) if depth else pause())

    with profile:
        run = descend(2)
        step(run)
        clock.now += 10
        step(run)
    assert figures(profile, "descend") == (6, 2, 0, 3, 10)


@pytest.mark.parametrize("end", ["throw", "close"])
def test_cancelling_ends_the_wait(profile, clock, fetch, end):
    with profile:
        run = fetch()
        step(run)
        clock.now += 10
        with contextlib.suppress(asyncio.CancelledError):
            run.throw(asyncio.CancelledError) if end == "throw" else run.close()
        clock.now += 500
        step(fetch(0))
    assert figures(profile, "fetch")[3:] == (2, 10)


def test_one_begun_before_enable_counts_from_when_it_is_first_seen(profile, clock, fetch):
    run = fetch()
    step(run)
    with profile:
        clock.now += 500
        step(run)
        clock.now += 10
        step(run)
    assert figures(profile, "fetch") == (2, 2, 1, 1, 10)


def test_one_that_never_finishes_waits_until_the_end(profile, clock, fetch):
    with profile:
        run = fetch()
        step(run)
        clock.now += 10
        assert figures(profile, "fetch")[3:] == (1, 10)
        clock.now += 5
    clock.now += 500
    run.close()
    assert figures(profile, "fetch")[3:] == (1, 15)


def test_an_asynchronous_generator_does_not_wait_at_a_yield(profile, clock):
    async def stream():
        await pause()
        yield

    with profile:
        items = stream()
        first = items.asend(None)
        step(first)
        clock.now += 10
        step(first)
        clock.now += 500
        step(items.asend(None))
    assert figures(profile, "stream") == (3, 3, 0, 1, 10)


def test_a_run_that_moves_to_another_thread_is_one_invocation(profile, clock, fetch):
    with profile:
        run = fetch(1)
        step(run)
        clock.now += 10
        in_threads(lambda: step(run))
        clock.now += 500
    assert figures(profile, "fetch")[3:] == (1, 10)


@pytest.mark.parametrize("kind", ["wall", "cpu"])
def test_tasks_on_a_real_loop(new_profile, kind):
    async def request():
        await answer.wait()

    async def main():
        forever = asyncio.create_task(asyncio.Event().wait())
        requests = asyncio.gather(request(), request(), request())
        await asyncio.sleep(0)  # after which all three are suspended
        await asyncio.sleep(0.02)
        answer.set()
        await requests
        forever.cancel()

    answer = asyncio.Event()
    with new_profile(awaits=True, clock=kind) as profile:
        asyncio.run(main())
    calls, _, _, invocations, suspended = figures(profile, "request")
    assert (calls, invocations) == (6, 3)
    assert suspended > 0.05


def test_a_run_that_another_of_its_function_starts_has_a_wait_of_its_own(profile, clock):
    async def job(children):
        for child in children:
            step(child)  # as an eager task is started
        await pause()

    with profile:
        children = [job([]), job([])]
        parent = job(children)
        step(parent)
        clock.now += 10
        for run in (parent, *children):
            step(run)
    assert figures(profile, "job")[3:] == (3, 30)


@pytest.mark.parametrize("more_waits", [0, 1])
def test_a_swallowed_cancellation_ends_the_awaiters_wait(profile, clock, more_waits):
    async def inner():
        with contextlib.suppress(asyncio.CancelledError):
            await pause()

    async def outer():
        await inner()
        for _ in range(more_waits):
            await pause()

    with profile:
        run = outer()
        step(run)
        clock.now += 10
        with contextlib.suppress(StopIteration):
            run.throw(asyncio.CancelledError)
        clock.now += 5
        if more_waits:
            step(run)
        clock.now += 500
    assert figures(profile, "outer")[3:] == (1, 10 + 5 * more_waits)


@pytest.mark.parametrize("threads", [4, 300])  # the later of 300 are folded together
def test_a_run_outlives_the_threads_that_resumed_it(profile, fetch, threads):
    with profile:
        run = fetch(threads - 1)
        for _ in range(threads):
            in_threads(lambda: step(run))
            in_threads(int)
    calls, _, _, invocations, _ = figures(profile, "fetch")
    assert (calls, invocations) == (threads, 1)


@pytest.mark.parametrize("contexts", [4, 300])  # the later of 300 are folded together
@pytest.mark.parametrize("between", ["nothing", "reading", "cutting", "clearing"])
def test_a_run_is_found_in_whichever_context_it_waits(new_profile, contexts, between):
    async def wait():
        await pause()

    runs = [wait() for _ in range(contexts)]
    with new_profile(awaits=True, context=True) as profile:
        children = [contextvars.copy_context() for _ in runs]
        for child, run in zip(children, runs, strict=True):
            child.run(step, run)
        if between == "clearing":
            profile.clear()
        elif between != "nothing":
            profile.recording(clear=between == "cutting")
        for run in runs:
            contextvars.copy_context().run(step, run)
    invocations, waited = figures(profile, "wait")[3:]
    assert invocations == (0 if between == "cutting" else contexts)
    assert (waited == 0) == (between == "clearing")


def test_a_cut_frees_all_of_an_ended_threads_track(profile, fetch):
    def blocks_after(periods):
        for _ in range(periods):
            in_threads(lambda: list(fetch(1).__await__()))
            in_threads(int)  # which makes the profiler forget the thread before it
            profile.recording(clear=True)
        gc.collect()
        snapshot = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, __file__)])
        return sum(block.size > 200 for block in snapshot.traces)  # CPython caches short names

    tracemalloc.start()
    try:
        with profile:
            before = blocks_after(5)
            assert blocks_after(40) < before + 20
    finally:
        tracemalloc.stop()
