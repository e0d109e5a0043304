"""Sampler's interface: arguments, threads, clocks, capacity and read-out."""

import math
import pstats
import threading
import time

import pytest

import fastlsprof
from support import PATIENCE, in_threads
from support.rounds import linger
from support.sampled import (
    INTERVAL,
    has,
    nap,
    needs_sampling,
    new_sampler,
    parked,
    read,
    read_when,
    samples,
)
from support.systems import WINDOWS

pytestmark = [needs_sampling, pytest.mark.filterwarnings("ignore:.*kept changing")]


def spin():
    for _ in range(50_000):
        pass


def descend(depth, then):
    return descend(depth - 1, then) if depth else then()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("interval", value) for value in (0, -1, 9e-6, 3601, math.inf, math.nan, 10**400)),
        *(("capacity", value) for value in (0, -1, 100_000_001, 2**64)),
        ("clock", "process"),
        ("threads", "main"),
        ("native", "some"),
    ],
    ids=lambda value: str(value)[:10],
)
def test_an_argument_out_of_range_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        fastlsprof.Sampler(**{name: value})


@pytest.mark.parametrize("options", [{"interval": "1"}, {"interval": None}, {"capacity": 1.5}])
def test_an_argument_of_the_wrong_type_is_refused(options):
    with pytest.raises(TypeError):
        fastlsprof.Sampler(**options)


def test_the_shortest_interval_leaves_room_to_read_and_stop():
    assert read_when(fastlsprof.Sampler(0.00001), has("nap")).total_time > 0


def test_disable_does_not_wait_for_the_longest_interval():
    in_threads(lambda: fastlsprof.Sampler(3600).runcall(nap))


def test_an_empty_report_says_what_to_change():
    report = new_sampler().recording().report()
    assert "longer" in report and "interval" in report


def test_time_is_samples_times_the_interval():
    recording = read_when(new_sampler(), has("nap"))
    for function in recording.functions:
        assert function.total_time == pytest.approx(function.calls * INTERVAL)
    assert recording.total_time == pytest.approx(recording.tree.calls * INTERVAL)


def test_runcall_returns_raises_and_stops():
    sampler = new_sampler()
    assert sampler.runcall(int, "11", base=2) == 3
    with pytest.raises(ZeroDivisionError):
        sampler.runcall(divmod, 1, 0)
    read_when(new_sampler(), has("nap"))
    assert samples(read(sampler), "nap") == 0


def test_runs_add_up_and_enable_does_not_nest():
    sampler = new_sampler(threads="current")
    naps = samples(read_when(sampler, has("nap")), "nap")
    assert samples(read_when(sampler, has("spin"), spin), "nap") == naps
    sampler.enable()
    sampler.enable()
    sampler.disable()
    read_when(new_sampler(), has("nap"))
    sampler.disable()
    assert samples(read(sampler), "nap") == naps


def test_clear_and_recording_while_running():
    def repeat_until_seen(work):
        deadline = time.monotonic() + PATIENCE
        while not samples(recording := read(sampler), work.__name__):
            assert time.monotonic() < deadline
            work()
        return recording

    with parked("idle"), new_sampler() as sampler:
        first = repeat_until_seen(nap)
        sampler.clear()
        second = repeat_until_seen(spin)
    assert samples(first, "nap") and not samples(first, "spin")
    assert samples(second, "park") and not samples(second, "nap")


def test_a_sampler_runs_beside_another_and_a_profile():
    with new_sampler() as outer, fastlsprof.Profile() as profile:
        read_when(new_sampler(), lambda inner: has("nap")(inner) and has("nap")(read(outer)))
    assert samples(profile.recording(), "nap") >= 1


def test_the_file_keeps_samples_and_lines_and_opens_in_pstats(tmp_path):
    sampler, path = new_sampler(), tmp_path / "samples.prof"
    recording = read_when(sampler, has("nap"))
    sampler.dump_stats(path)
    loaded = fastlsprof.load(path)
    assert loaded.report("tree") == recording.report("tree")
    assert loaded.lines.report() == recording.lines.report()
    [row] = [row for key, row in pstats.Stats(str(path)).stats.items() if key[2] == "nap"]
    assert row[1] == samples(recording, "nap")
    twice = fastlsprof.load(path, path)
    assert samples(twice.lines, "nap") == 2 * samples(recording, "nap")


@pytest.mark.parametrize("view", ["flat", "graph", "tree"])
def test_reports_speak_of_samples(view):
    recording = read_when(new_sampler(threads="current"), has("nap"))
    words = recording.report(view).split()
    assert "samples" in words and "calls" not in words


def test_a_recursive_function_counts_once_in_a_sample():
    with parked("deep", route=lambda stay: descend(30, stay)):
        recording = read_when(new_sampler(), has("park"))
    by_name = {function.name: function for function in recording.functions}
    assert by_name["descend"].calls == by_name["park"].calls
    assert by_name["descend"].total_time == pytest.approx(by_name["park"].total_time)
    assert by_name["descend"].self_time == 0


def test_the_cpu_clock_leaves_out_a_thread_that_waits():
    with parked("idle"):
        recording = read_when(new_sampler(clock="cpu"), has("spin", 100), spin)
    assert samples(recording, "park") <= 5  # it may have been on its way to the lock


@pytest.mark.skipif(WINDOWS, reason="needs CPU time that is finer than the scheduler's tick")
def test_the_cpu_clock_sees_threads_that_live_for_less_than_an_interval():
    def brief():
        for _ in range(10_000):
            pass

    def work():
        for _ in range(50):
            in_threads(brief)

    sampler = fastlsprof.Sampler(0.002, clock="cpu")
    read_when(sampler, has(brief.__qualname__, 1), work)


def test_current_means_the_thread_that_enables():
    sampler = new_sampler(threads="current")
    with parked("idle"):
        in_threads(lambda: read_when(sampler, has("nap")))
    recording = read(sampler)
    assert len(recording.threads) == 1
    assert samples(recording, "park") == samples(recording, "in_threads") == 0


def test_threads_keep_their_names_after_they_end():
    sampler = new_sampler()
    with parked("reader", "twin", "twin", "žluť 🧵"):
        read_when(sampler, lambda r: sum(map(has("park"), r.threads)) == 4)
    names = {thread.name for thread in read(sampler).threads if samples(thread, "park")}
    assert len(names) == 4 and {"reader", "twin", "žluť 🧵"} < names
    assert threading.main_thread().name in [thread.name for thread in read(sampler).threads]


@pytest.mark.parametrize("running", [False, True])
def test_an_id_that_ended_threads_had_too_gives_no_wrong_name(running):
    sampler, earlier = new_sampler(), [threading.Thread(name=f"old {n}") for n in range(20)]
    with sampler, parked("new") as [thread]:
        for each in earlier:
            each._native_id = thread.native_id
        linger()
        if running:
            read(sampler)
    [name] = [track.name for track in read(sampler).threads if samples(track, "park")]
    assert name == "new" if running else name.startswith("thread ")


def test_threads_after_the_256th_are_added_up():
    with parked(*map(str, range(300))):
        recording = read_when(new_sampler(), has("park", 3000))
    by_name = {thread.name: samples(thread, "park") for thread in recording.threads}
    assert len(by_name) == 257
    assert by_name.pop("other threads") > max(by_name.values())


def test_equal_stacks_take_no_more_room():
    with parked("idle"):
        recording = read_when(new_sampler(capacity=500), has("park", 1000), lambda: time.sleep(0.1))
    assert "full" not in recording.report()


def test_a_full_sampler_says_how_many_it_dropped_and_what_to_change():
    sampler = new_sampler(capacity=200, threads="current")
    message = r"full, and [1-9][\d,]* of [\d,]+ samples were dropped.*capacity above 200"
    with pytest.warns(RuntimeWarning, match=message):
        read_when(sampler, lambda r: "The sampler was full" in r.report(), descend_far)
    sampler.clear()
    assert "were dropped" not in sampler.recording().report()


def descend_far():
    descend(300, nap)


def test_taking_and_clearing_loses_and_doubles_no_sample():
    """On the wall clock a thread has a sample for each interval, however late it is taken."""
    periods = []
    with parked("parked"):
        sampler = new_sampler()
        before = time.monotonic()
        with sampler:
            start = time.monotonic()
            for _ in range(200):
                end = time.monotonic()
                periods.append(sampler.recording(clear=True))
            while not samples(read(sampler), "park"):  # so that no round is overdue
                nap()
        after = time.monotonic()
    periods.append(sampler.recording(clear=True))
    taken = sum(samples(period, "park") for period in periods)
    assert (end - start) / INTERVAL * 0.95 - 2 <= taken <= (after - before) / INTERVAL + 2
    assert not sampler.recording().functions
    infos = [period._data.info for period in periods]
    ends = [info.started + info.duration for info in infos]
    assert [info.started for info in infos[1:]] == pytest.approx(ends[:-1], abs=1e-5)
