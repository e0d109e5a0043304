"""Sampler(context=True). Each request waits at a gate until it has been seen there."""

import asyncio
import contextvars
import threading
import time
import types

import pytest

import fastlsprof
from support import PATIENCE
from support.rounds import linger
from support.sampled import (
    INTERVAL,
    has,
    in_child,
    nap,
    needs_sampling,
    new_sampler,
    parked,
    read,
    read_when,
    samples,
    stacks,
)
from support.systems import needs_proc
from support.third_party import need

pytestmark = needs_sampling

AWAIT = "<await>"


def paths(sampler):
    return {tuple(name.split(".")[-1] for name, *_ in stack) for stack in stacks(read(sampler))}


def names(sampler):
    return {name for path in paths(sampler) for name in path}


def tracks(sampler):
    return {
        track.name: {symbol.plain_name for symbol in track.functions.symbol}
        for track in read(sampler)._data.tracks
    }


def unseen(sampler, *ending):
    """Yields until some stack ends so."""
    deadline = time.monotonic() + PATIENCE
    while not any(path[-len(ending) :] == ending for path in paths(sampler)):
        assert time.monotonic() < deadline, paths(sampler)
        yield


def named(name, function):
    code = function.__code__.replace(co_name=name, co_qualname=name)
    return types.FunctionType(code, function.__globals__, closure=function.__closure__)


def block(sampler):
    for _ in unseen(sampler, "block", "nap"):
        nap()


@pytest.fixture(params=["asyncio", "uvloop", "trio"])
def loop(request):
    """The run() and sleep() of a library, and a way to run functions at once."""
    library = asyncio if request.param == "asyncio" else need(request.param)

    async def together(*functions):
        if request.param != "trio":
            return await asyncio.gather(*(function() for function in functions))
        async with library.open_nursery() as nursery:
            for function in functions:
                nursery.start_soon(function)

    if request.param == "trio":
        return types.SimpleNamespace(run=library.run, sleep=library.sleep, together=together)
    return types.SimpleNamespace(
        run=lambda main: library.run(main()), sleep=asyncio.sleep, together=together
    )


def test_each_request_has_its_own_work_and_waits(loop):
    samplers = [new_sampler(context=True) for _ in range(20)]

    async def query():
        await loop.sleep(0.005)

    def handler(number):
        async def request():
            sampler = samplers[number]
            with sampler:
                block(sampler)
                while not any("query" in p and p[-1] == AWAIT for p in paths(sampler)):
                    await query()

        return named(f"request{number}", request)

    loop.run(lambda: loop.together(*map(handler, range(20))))
    for number, sampler in enumerate(samplers):
        own = f"request{number}"
        assert {name for name in names(sampler) if name.startswith("request")} == {own}
        assert (own, "block", "nap") in paths(sampler)
        assert any(p[:2] == (own, "query") and p[-1] == AWAIT for p in paths(sampler))
        assert own in tracks(sampler)["MainThread"]


def test_the_total_is_the_latency():
    async def request():
        sampler, before = new_sampler(context=True), time.monotonic()
        with sampler:
            start = time.monotonic()
            for _ in range(5):
                time.sleep(0.01)
                await asyncio.sleep(0.02)
            inside = time.monotonic() - start
            linger()  # so that no round is overdue
        return sampler, inside, time.monotonic() - before

    sampler, inside, outside = asyncio.run(request())
    total = sum(stacks(read(sampler)).values()) * INTERVAL
    assert 0.8 * inside < total < outside + 10 * INTERVAL


def test_a_wait_is_followed_through_generators_and_has_its_line():
    class Awaitable:
        def __await__(self):
            yield from asyncio.sleep(0.005).__await__()

    async def rows():
        yield await Awaitable()

    async def request():
        with new_sampler(context=True) as sampler:
            for _ in unseen(sampler, "request", "rows", "__await__", "sleep", AWAIT):
                async for _ in rows():
                    pass
        return sampler

    found = stacks(read(asyncio.run(request())))
    lines = {stack[1][2] for stack in found if len(stack) == 5 and stack[-1][0] == AWAIT}
    assert rows.__code__.co_firstlineno + 1 in lines


def test_children_are_tracks_of_their_own():
    async def child(sampler):
        for _ in unseen(sampler, "child", "nap"):
            nap()

    async def request():
        with new_sampler(context=True) as sampler:
            await asyncio.create_task(child(sampler))
            await asyncio.to_thread(block, sampler)
        return sampler

    with parked("stranger"):
        found = tracks(asyncio.run(request()))
    assert {name for name, functions in found.items() if "child" in functions} == {"task 1"}
    assert {name for name, functions in found.items() if "block" in functions} == {"asyncio_0"}
    assert AWAIT in found["MainThread"]
    assert "stranger" not in found


def test_anyio_threads():
    anyio = need("anyio")

    async def request():
        with new_sampler(context=True) as sampler:
            await anyio.to_thread.run_sync(block, sampler)
        return sampler

    assert "block" in tracks(anyio.run(request))["AnyIO worker thread"]


@pytest.mark.parametrize("count", [0, 10, 300])
def test_among_other_variables(count):
    def request():
        for number in range(count):
            contextvars.ContextVar(str(number)).set(b"12345678")
        with new_sampler(context=True) as sampler:
            thread = threading.Thread(
                target=contextvars.copy_context().run, args=[block, sampler], name="child"
            )
            thread.start()
            thread.join()
        return sampler

    assert "block" in tracks(contextvars.Context().run(request))["child"]


def test_a_suspended_greenlet():
    greenlet = pytest.importorskip("greenlet")
    sampler, hub = new_sampler(context=True), greenlet.getcurrent()

    def receive(_):
        hub.switch()

    def request():
        with sampler:
            block(sampler)
            list(map(receive, [1]))  # through C, whose part of the stack goes away

    def stranger():
        for _ in unseen(sampler, "request", "receive", AWAIT):
            nap()

    waiting = greenlet.greenlet(request)
    waiting.switch()
    greenlet.greenlet(stranger).switch()
    waiting.switch()
    assert "stranger" not in names(sampler)


def test_gevent():
    gevent = need("gevent")

    def request():
        with new_sampler(context=True) as sampler:
            for _ in unseen(sampler, "request", "sleep", AWAIT):
                gevent.sleep(0.005)
        return sampler

    jobs = [gevent.spawn(request) for _ in range(5)]
    assert all(list(tracks(job.get())) == ["MainThread"] for job in jobs)


def test_a_thread_stops_at_disable_and_samplers_nest():
    first, outer, inner = (new_sampler(context=True) for _ in range(3))
    with parked("stranger"):
        read_when(first, has("nap"))
        before = stacks(read(first))
        with outer, inner:
            block(inner)
    assert stacks(read(first)) == before
    assert "block" in names(outer)
    assert list(tracks(outer)) == ["MainThread"]


def test_clearing():
    sampler = new_sampler(context=True)
    taken = samples(read_when(sampler, has("nap")), "nap")
    assert samples(sampler.recording(clear=True), "nap") == taken
    assert not read(sampler).functions
    read_when(sampler, has("nap"))
    sampler.clear()
    assert not read(sampler).functions


def test_a_task_that_has_ended_does_not_wait():
    async def start():
        sampler.enable()

    sampler = new_sampler(context=True)
    asyncio.run(start())
    time.sleep(0.3)
    sampler.disable()
    assert samples(read(sampler), AWAIT) * INTERVAL < 0.15


@pytest.mark.filterwarnings("ignore:The sampler was full")
def test_the_stacks_of_past_requests_make_room():
    def work():
        time.sleep(0.002)

    def in_new_thread(function):
        def request():
            results.append(read_when(sampler, has(function.__name__, 1), function))

        results, sampler = [], new_sampler(context=True, capacity=200)
        thread = threading.Thread(target=request)
        thread.start()
        thread.join()
        assert results
        return sampler

    kept = in_new_thread(named("kept", work))
    before = stacks(read(kept))
    for number in range(250):
        in_new_thread(named(f"work{number}", work))
    assert stacks(read(kept)) == before


@needs_proc
def test_one_thread_serves_all_then_ends_and_survives_a_fork():
    words = in_child("""
    import os
    def threads(): return len(os.listdir("/proc/self/task"))
    first, many = threads(), [Sampler(context=True) for _ in range(200)]
    for sampler in many: sampler.enable()
    print(threads() - first)
    for sampler in many: sampler.disable()
    while threads() > first: time.sleep(0.01)
    with Sampler(context=True) as sampler: until_seen(sampler, one)
    for running in False, True:
        if running: sampler.enable()
        if (pid := os.fork()) == 0:
            sampler.enable()
            until_seen(sampler, two)
            os._exit(0)
        print(os.waitpid(pid, 0)[1])
    until_seen(sampler, two)
    """)
    assert words == ["1", "0", "0"]


@pytest.mark.parametrize("option", [{"native": True}, {"clock": "cpu"}, {"threads": "current"}])
def test_refusals(option):
    with pytest.raises(ValueError, match="context=True cannot be combined"):
        fastlsprof.Sampler(context=True, **option)
