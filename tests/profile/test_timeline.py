"""Profile(timeline=...): when the longest calls happened."""

import asyncio
import gc
import random
import threading
import time
import tracemalloc

import pytest
from hypothesis import given

import fastlsprof
from fastlsprof import scope
from fastlsprof._core import SEPARATE_TRACKS
from fastlsprof._model.timeline import with_suffixes
from support import DISABLE, Clock, counts, in_threads, leaf
from support.programs import programs, run_program, seeded


def spans_of(recording):
    """{track: [(name, depth, start, duration)]}, for the tracks that have any."""
    return {
        id.name + suffix: [
            (symbols[row].plain_name, *rest) for row, *rest in spans.rows(*spans.KEYS)
        ]
        for (id, symbols, spans), suffix in with_suffixes(recording._data.timeline)
    }


def longest_of(recording):
    return {f.name.rpartition(".")[2]: f.longest_call for f in recording.functions}


@pytest.fixture
def wait(clock):
    def wait(ticks):
        clock.now += ticks

    return wait


@pytest.fixture
def timed(new_profile, clock):
    return lambda timeline=True, **options: new_profile(clock, 1.0, timeline=timeline, **options)


@pytest.mark.parametrize("options", [{}, {"tree": True}, {"only": __file__}], ids=str)
def test_each_call_has_its_start_and_depth(timed, clock, wait, options):
    def only_calls():
        wait(5)

    def main():
        clock.now += 1
        wait(2)
        only_calls()
        leaf()  # It takes no time.

    clock.now = 2**62  # Only differences matter.
    profile = timed(**options)
    profile.runcall(main)
    recording = profile.recording()
    assert spans_of(recording) == {
        "MainThread": [
            ("main", 0, 0, 8),
            ("wait", 1, 1, 2),
            ("only_calls", 1, 3, 5),
            ("wait", 2, 3, 5),
        ]
    }
    assert recording._data.info.threshold == 0
    assert longest_of(recording)["wait"] == 5


@pytest.mark.parametrize("order", ["rising", "falling", "shuffled"])
@pytest.mark.parametrize("wanted", [1, 10, 300])
def test_the_longest_are_kept_whenever_they_came(timed, wait, order, wanted):
    lengths = [3 * n * n for n in range(1, 1500)]
    if order != "rising":
        lengths.reverse() if order == "falling" else random.Random(1).shuffle(lengths)
    with timed(wanted) as profile:
        for length in lengths:
            wait(length)
    recording = profile.recording()
    threshold = sorted(lengths)[-wanted - 1]
    assert recording._data.info.threshold == threshold
    kept = [span[3] for span in spans_of(recording)["MainThread"]]
    assert kept == [length for length in lengths if length > threshold]


def test_one_slow_call_among_many_that_are_all_alike(timed, wait):
    with timed(5) as profile:
        for number in range(3000):
            wait(900 if number == 7 else 10)
    recording = profile.recording()
    assert [span[2:] for span in spans_of(recording)["MainThread"]] == [(0, 900)]
    assert recording._data.info.threshold == 10
    assert longest_of(recording)["wait"] == 900


def test_the_longest_call_is_known_below_the_threshold(timed, clock, wait):
    def quick(ticks):
        clock.now += ticks

    with timed(1) as profile:
        quick(1), quick(3), quick(2), wait(50), wait(60)
    assert longest_of(profile.recording())["quick"] == 3


@pytest.mark.usefixtures("finalisers_may_raise")
@seeded(12)
@given(programs)
def test_a_small_timeline_is_the_top_of_a_large_one(new_profile, program):
    recordings, clock = [], Clock(1)
    for wanted in 100_000, 7:
        profile = new_profile(clock, 1.0, timeline=wanted)
        run_program(program, profile, clock)
        recordings.append(profile.recording())
    large, small = (spans_of(recording).get("MainThread", []) for recording in recordings)
    threshold = recordings[1]._data.info.threshold
    assert len(small) <= 7
    assert [(name, depth, length) for name, depth, _, length in small] == [
        (name, depth, length) for name, depth, _, length in large if length > threshold
    ]
    functions = recordings[0].functions
    assert len(large) == sum(function.calls for function in functions)
    assert sum(s[3] for s in large if s[1] == 0) == sum(f.self_time for f in functions)


@pytest.mark.parametrize("options", [{}, {"builtins": False}, {"only": __file__}], ids=str)
def test_the_quick_paths_miss_no_call(new_profile, options):
    def main():
        for _ in range(500):
            short()

    def short():
        sorted(range(100))

    before = time.time()
    profile, plain = new_profile(timeline=True, **options), new_profile(**options)
    for each in profile, plain:
        each.runcall(main)
    assert counts(profile) == counts(plain)
    recording = profile.recording()
    names = [span[0] for span in spans_of(recording)["MainThread"] if span[0] != DISABLE]
    assert {name: names.count(name) for name in names} == counts(plain)
    assert before - 1 < recording._data.info.started < time.time() + 1


def test_open_calls_end_now_and_go_on_after_a_cut(timed, wait):
    taken = []

    def main():
        with scope("all"):
            wait(3)
            taken.append(profile.recording())
            wait(4)
            taken.append(profile.recording(clear=True))
            wait(5)

    profile = timed(builtins=False)
    profile.runcall(main)
    taken.append(profile.recording())
    assert [spans_of(each)["MainThread"][0] for each in taken] == [
        ("main", 0, 0, length) for length in (3, 7, 5)
    ]
    assert [spans_of(each)["MainThread scopes"] for each in taken] == [
        [("all", 0, 0, length)] for length in (3, 7, 5)
    ]
    assert [longest_of(each)["main"] for each in taken] == [3, 7, 5]


def test_clear_lowers_the_threshold(timed, wait):
    with timed(1) as profile:
        for length in range(100, 300):
            wait(length)
        profile.clear()
        wait(2)
    assert spans_of(profile.recording()) == {"MainThread": [("wait", 0, 0, 2)]}


def test_threads_share_the_axis_and_the_room(timed, wait):
    profile = timed(2, threads="current")
    profile.runcall(wait, 5)
    for name, ticks in ("short", 1), ("long", 7):
        thread = threading.Thread(target=profile.runcall, args=[wait, ticks], name=name)
        thread.start()
        thread.join()
    assert spans_of(profile.recording()) == {
        "MainThread": [("wait", 0, 0, 5)],
        "long": [("wait", 0, 6, 7)],
    }


def test_folded_threads_keep_their_calls(timed, wait):
    profile, count = timed(threads="current"), SEPARATE_TRACKS + 9
    for _ in range(count):
        in_threads(lambda: profile.runcall(wait, 1))
    recording = profile.recording()
    starts = [span[2] for spans in spans_of(recording).values() for span in spans]
    assert sorted(starts) == list(range(count))
    assert sum(f.calls for f in recording.functions if f.name.endswith("wait")) == count


def test_a_greenlet_has_a_span_for_each_stretch(timed, clock):
    greenlet = pytest.importorskip("greenlet")

    def worker():
        clock.now += 2
        greenlet.getcurrent().parent.switch()
        clock.now += 3

    def main():
        other = greenlet.greenlet(worker)
        for _ in range(2):
            clock.now += 10
            other.switch()
        clock.now += 1

    profile = timed(builtins=False)
    profile.runcall(main)
    assert spans_of(profile.recording())["MainThread"] == [
        ("main", 0, 0, 10),
        ("worker", 0, 10, 2),
        ("main", 0, 12, 10),
        ("worker", 0, 22, 3),
        ("main", 0, 25, 1),
    ]
    assert longest_of(profile.recording())["worker"] == 5


def test_scopes_have_a_track_beside_their_thread_and_no_row(timed, wait):
    @scope("items")
    def items():
        for _ in range(2):
            wait(1)
            yield

    with timed() as profile, scope("load", phase="read") as load:
        for _ in items():
            wait(10)
        load.switch("check")
        wait(4)
    recording = profile.recording()
    assert spans_of(recording)["MainThread scopes"] == [
        ("load", 0, 0, 22),
        ("items", 1, 0, 1),
        ("items", 1, 11, 1),
        ("load", 0, 22, 4),
    ]
    assert "load" not in longest_of(recording)
    (thread,) = recording.threads
    assert spans_of(thread) == spans_of(recording)


def test_a_scope_ends_with_its_thread(new_profile):
    def work():
        scope("left open").__enter__()
        time.sleep(0.001)

    with new_profile(timeline=True, threads="all") as profile:
        thread = threading.Thread(target=work, name="worker")
        thread.start()
        thread.join()
        with scope("afterwards"):
            time.sleep(0.001)
    spans = spans_of(profile.recording())
    (early,), (late,) = spans["worker scopes"], spans["MainThread scopes"]
    assert early[2] + early[3] < late[2] + late[3]


def test_scopes_of_tasks_that_overlap_get_a_track_each(timed, wait):
    async def request(name):
        with scope(name):
            wait(1)
            await asyncio.sleep(0)
            wait(2)

    async def main():
        await asyncio.gather(request("a"), request("b"))
        await asyncio.create_task(request("c"))

    profile = timed(only=__file__)
    profile.runcall(asyncio.run, main())
    spans = spans_of(profile.recording())
    assert spans["MainThread scopes"] == [("a", 0, 0, 4), ("c", 0, 6, 3)]
    assert spans["MainThread scopes [2]"] == [("b", 0, 1, 5)]


def test_a_context_has_its_waits_its_tasks_and_only_its_own_scopes(timed, wait):
    async def child():
        with scope("mine"):
            wait(2)

    async def stranger():
        with scope("not mine"):
            wait(30)

    async def main():
        other = asyncio.create_task(stranger())
        with timed(context=True, only=__file__) as profile:
            wait(1)
            await asyncio.create_task(child(), name="child")
        await other
        return profile.recording()

    spans = spans_of(asyncio.run(main()))
    assert ("<await>", 1, 1, 32) in spans.pop("MainThread")
    assert spans == {
        "child": [("child", 0, 31, 2), ("wait", 1, 31, 2)],
        "child scopes": [("mine", 0, 31, 2)],
    }


def test_a_collection_is_a_span(timed, clock):
    class Cycle:
        def __del__(self):
            clock.now += 5

    gc.collect(0)
    cycle = Cycle()
    cycle.me = cycle
    del cycle
    profile = timed(builtins=False)
    profile.runcall(gc.collect, 0)
    assert spans_of(profile.recording())["MainThread"][0] == ("<garbage collection>", 0, 0, 5)


def test_its_memory_is_fixed(wait, timed):
    tracemalloc.start()
    try:
        with timed(10) as profile:
            sizes = []
            for stop in 2000, 6000:
                for length in range(stop - 2000, stop):
                    wait(length)
                sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 1000
    assert len(spans_of(profile.recording())["MainThread"]) == 10


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"timeline": -1}, ValueError, "at most 10000000, not -1"),
        ({"timeline": 10**30}, ValueError, "at most 10000000"),
        ({"timeline": "yes"}, TypeError, "True, or how many calls"),
        ({"timeline": True, "clock": "cpu"}, ValueError, "cannot go with clock='cpu'"),
    ],
)
def test_bad_options(options, error, words):
    with pytest.raises(error, match=words):
        fastlsprof.Profile(**options)


def test_it_cannot_come_or_go_once_there_are_figures(timed):
    for first in False, True:
        profile = timed(first)
        profile.runcall(leaf)
        with pytest.raises(ValueError, match="or timeline: disable"):
            profile.__init__(timeline=not first)
