"""Garbage collection is a row of its own. A finalizer holds a collection until it has been seen."""

import gc
import threading
import time

import pytest

import fastlsprof
from support import PATIENCE
from support.sampled import (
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


def nap_until_seen(sampler):
    deadline, wanted = time.monotonic() + PATIENCE, samples(read(sampler), "nap") + 3
    while samples(read(sampler), "nap") < wanted:
        assert time.monotonic() < deadline
        nap()


def routes(recording, to):
    """The names on each stack that has *to*, as far as that."""
    every = ([name for name, _, _ in stack] for stack in stacks(recording))
    return {tuple(names[: names.index(to)]) for names in every if to in names}


def naps_in_collections(sampler):
    return {ROW in route for route in routes(read(sampler), "nap")}


def test_the_row_is_between_the_line_that_set_it_off_and_the_finalizer():
    recording = read_when(new_sampler(threads="current"), has("nap"), lambda: collect(nap))
    line = collect.__code__.co_firstlineno + 2
    assert {stack[-4:-2] for stack in stacks(recording) if stack[-1][0] == "nap"} == {
        (("collect", __file__, line), (ROW, "~", 0))
    }
    assert {route[-1] for route in routes(recording, "nap")} == {"Cycle.__del__"}


@pytest.mark.parametrize("clock", ["wall", "cpu"])
def test_a_collection_that_allocation_sets_off_has_time_of_its_own(clock):
    def allocate():
        gc.enable()
        kept = [[] for _ in range(100_000)]
        gc.disable()
        return kept

    def enough(recording):
        return any(s[-1][0] == ROW and "allocate" in s[-2][0] for s in stacks(recording))

    read_when(new_sampler(threads="current", clock=clock), enough, allocate)


def test_only_the_thread_that_collects_has_the_row():
    with parked("bystander"), new_sampler() as sampler:
        collect(lambda: nap_until_seen(sampler))
    assert routes(read(sampler), "park")
    assert {route[-1] for route in routes(read(sampler), ROW)} == {"collect"}


def test_another_thread_can_be_the_one():
    with new_sampler() as sampler:
        thread = threading.Thread(target=collect, args=[lambda: nap_until_seen(sampler)])
        thread.start()
        thread.join()
    assert {route[-2:] for route in routes(read(sampler), ROW)} == {("Thread.run", "collect")}


def test_the_callback_stays_until_the_last_sampler_stops():
    with new_sampler() as sampler:
        with new_sampler():
            assert len(gc.callbacks) == 1
        collect(lambda: nap_until_seen(sampler))
    assert naps_in_collections(sampler) == {True}
    assert gc.callbacks == []
    assert "no-gc-row" not in dict(read(sampler)._data.info.notes)


@pytest.mark.parametrize("change", ["start", "stop", "clear callbacks"])
def test_a_change_during_a_collection_leaves_no_thread_marked(change):
    sampler = new_sampler()
    during = {"start": sampler.enable, "stop": sampler.disable}.get(change, gc.callbacks.clear)
    if change != "start":
        sampler.enable()
    Cycle(during)
    gc.collect(0)  # from this frame, which stays on the stack
    with sampler:
        nap_until_seen(sampler)
    assert naps_in_collections(sampler) == {False}
    assert gc.callbacks == []
    assert ("no-gc-row" in dict(read(sampler)._data.info.notes)) == (change == "clear callbacks")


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
                if (pid := os.fork()) == 0: until_seen(sampler, one)
        def inside(node, within=False):
            within |= node.function is not None and node.function.name == {ROW!r}
            found = {{node.function.name}} if within else set()
            return found.union(*(inside(child, within) for child in node.children))
        with Sampler() as sampler:
            cycle = Cycle(); cycle.cycle = cycle; del cycle
            gc.collect()
            if pid: os._exit(os.waitpid(pid, 0)[1] != 0)
            until_seen(sampler, two)
        print(*inside(sampler.recording().tree) & {{"one", "two"}})
    """) == ["one"]
