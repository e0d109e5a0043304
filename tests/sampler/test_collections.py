"""Garbage collection is a row of its own. A finalizer takes the samples inside a collection."""

import gc
import threading
import weakref

import pytest

import fastlsprof
from support.sampled import (
    burn,
    endings,
    in_child,
    needs_sampling,
    new_sampler,
    notes_by_code,
    one,
    parked,
    read_timed,
    recorded,
    samples,
    stacks,
    thread_named,
)
from support.systems import needs_fork

pytestmark = needs_sampling

ROW = "<garbage collection>"


@pytest.fixture(autouse=True)
def only_the_tests_collections():
    callbacks = gc.callbacks[:]
    gc.collect()
    gc.callbacks.clear()
    yield
    gc.callbacks[:] = callbacks


class Cycle:
    def __init__(self, finalize):
        self.finalize, self.cycle = finalize, self

    def __del__(self):
        self.finalize()


def collect(finalize):
    Cycle(finalize)
    gc.collect(0)


def sample_in_a_collection(sampler):
    collect(sampler.sample_now)


IN_A_COLLECTION = f"collect {ROW} __del__"


def test_the_row_is_between_the_line_that_set_it_off_and_the_finalizer():
    [(stack, count)] = stacks(recorded(sample_in_a_collection, threads="current")).items()
    assert count == 1
    assert stack[-3:] == (
        ("collect", __file__, collect.__code__.co_firstlineno + 2),
        (ROW, "~", 0),
        ("Cycle.__del__", __file__, Cycle.__del__.__code__.co_firstlineno + 1),
    )


@pytest.mark.parametrize("clock", ["wall", "cpu"])
def test_a_collection_that_allocation_sets_off_has_time_of_its_own(clock):
    def allocate(sampler):
        class Frameless(Cycle):
            __del__ = sampler.sample_now

        collected, kept = [], []
        kept.append(weakref.ref(Frameless(None), collected.append))
        burn()
        gc.enable()
        while not collected and len(kept) < 5_000_000:
            kept.append([])
        gc.disable()

    recording = recorded(allocate, threads="current", clock=clock)
    assert endings(recording, 2).keys() == {f"allocate {ROW}"}


def test_only_the_thread_that_collects_has_the_row():
    with parked("bystander"):
        recording = recorded(sample_in_a_collection)
    assert endings(thread_named(recording, "MainThread"), 3) == {IN_A_COLLECTION: 1}
    assert (samples(recording, "park"), samples(recording, ROW)) == (1, 1)


def test_another_thread_can_be_the_one():
    with new_sampler() as sampler:
        thread = threading.Thread(target=collect, args=[sampler.sample_now], name="collector")
        thread.start()
        thread.join()
    recording = read_timed(sampler)
    assert endings(thread_named(recording, "collector"), 4) == {f"run {IN_A_COLLECTION}": 1}
    assert samples(recording, ROW) == 1


def test_the_callback_stays_until_the_last_sampler_stops():
    with new_sampler(threads="current") as sampler:
        with new_sampler():
            assert len(gc.callbacks) == 1
        sample_in_a_collection(sampler)
    assert endings(sampler.recording(), 3) == {IN_A_COLLECTION: 1}
    assert gc.callbacks == []
    assert "no-gc-row" not in notes_by_code(sampler.recording())


@pytest.mark.parametrize("change", ["start", "stop", "clear callbacks"])
def test_a_change_during_a_collection_leaves_no_thread_marked(change):
    sampler = new_sampler()
    during = {"start": sampler.enable, "stop": sampler.disable}.get(change, gc.callbacks.clear)
    if change != "start":
        sampler.enable()
    Cycle(during)
    gc.collect(0)  # from this frame, which stays on the stack
    with sampler:
        one(sampler)
    recording = sampler.recording()
    assert (samples(recording, "one"), samples(recording, ROW)) == (1, 0)
    assert gc.callbacks == []
    assert ("no-gc-row" in notes_by_code(recording)) == (change == "clear callbacks")


def test_stopping_in_a_callback_skips_none_of_the_programs():
    phases = []
    with new_sampler() as sampler:
        gc.callbacks += lambda *_: sampler.disable(), lambda phase, _: phases.append(phase)
        gc.collect(0)
    assert phases == ["start", "stop"]


def test_a_profile_beside_it_gets_no_row():
    def rows():
        with fastlsprof.Profile() as profile:
            collect(int)
        return {(function.name, function.calls) for function in profile.recording().functions}

    alone = rows()
    with new_sampler():
        assert rows() == alone


@needs_fork
def test_the_child_of_a_fork_in_a_finalizer_is_still_collecting_and_then_is_not():
    assert in_child(f"""
        import gc
        gc.disable()
        class Cycle:
            def __del__(self):
                global pid
                if (pid := os.fork()) == 0: one(sampler)
        def inside(node, within=False):
            within |= node.function is not None and node.function.name == {ROW!r}
            found = {{node.function.name}} if within else set()
            return found.union(*(inside(child, within) for child in node.children))
        with Sampler() as sampler:
            cycle = Cycle(); cycle.cycle = cycle; del cycle
            gc.collect()
            if pid: os._exit(os.waitpid(pid, 0)[1] != 0)
            two(sampler)
        print(*inside(sampler.recording().tree) & {{"one", "two"}}, *samples(sampler, "one", "two"))
    """) == ["one", "1", "1"]
