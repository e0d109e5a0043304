"""Sampler's interface: arguments, threads, clocks, capacity and read-out."""

import math
import pstats
import sys
import threading
import time

import pytest

import fastlsprof
from support import in_threads
from support.sampled import (
    INTERVAL,
    SHORT_INTERVAL,
    burn,
    endings,
    needs_sampling,
    new_sampler,
    one,
    parked,
    read_timed,
    recorded,
    samples,
    thread_named,
    timed_sampler,
    two,
    wait_until,
    wait_until_asleep,
)
from support.systems import WINDOWS

pytestmark = needs_sampling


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


def test_a_round_on_request_needs_a_running_sampler_and_an_interval():
    sampler = new_sampler(threads="current")
    assert sampler.sample_now() is False
    with sampler:
        assert sampler.sample_now() is True
        with pytest.raises(ValueError, match="intervals must be at least 1"):
            sampler.sample_now(0)
    assert sampler.recording().tree.calls == 1


def test_without_its_timer_a_sampler_takes_nothing_by_itself():
    with parked("idle"), new_sampler(0.00001) as untimed, timed_sampler() as timed:
        wait_until(lambda: samples(read_timed(timed), "park"))
    assert not untimed.recording().functions


def test_threads_may_request_rounds_at_once_while_another_reads():
    def request():
        one(sampler, 50)

    with parked("idle"), new_sampler() as sampler:
        in_threads(request, request, request, lambda: [read_timed(sampler) for _ in range(10)])
    assert samples(read_timed(sampler), "park") == 150


def test_the_shortest_interval_leaves_room_to_read_and_stop():
    with parked("idle"), timed_sampler(0.00001) as sampler:
        wait_until(lambda: samples(read_timed(sampler), "park"))
        assert sampler.sample_now()
    assert endings(thread_named(read_timed(sampler), "idle")).keys() == {"park"}


def test_disable_does_not_wait_for_the_longest_interval():
    in_threads(lambda: fastlsprof.Sampler(3600).runcall(time.sleep, 0.002))


def test_an_empty_report_says_what_to_change():
    report = new_sampler().recording().report()
    assert "longer" in report and "interval" in report


def test_time_is_samples_times_the_interval():
    recording = recorded(one, 3, threads="current")
    assert {(f.calls, f.total_time) for f in recording.functions} == {(3, 3 * INTERVAL)}
    assert (recording.tree.calls, recording.total_time) == (3, 3 * INTERVAL)


def test_runcall_returns_raises_and_stops():
    sampler = new_sampler()
    assert sampler.runcall(int, "11", base=2) == 3
    assert sampler.runcall(sampler.sample_now)
    with pytest.raises(ZeroDivisionError):
        sampler.runcall(divmod, 1, 0)
    assert not sampler.sample_now()


def test_runs_add_up_and_enable_does_not_nest():
    sampler = new_sampler(threads="current")
    sampler.runcall(one, sampler, 2)
    sampler.runcall(two, sampler, 3)
    sampler.enable()
    sampler.enable()
    sampler.disable()
    one(sampler)
    sampler.disable()
    assert endings(sampler.recording()) == {"one": 2, "two": 3}


def test_clear_and_recording_while_running():
    with parked("idle"), new_sampler() as sampler:
        one(sampler, 2)
        first = sampler.recording()
        sampler.clear()
        two(sampler, 3)
        second = sampler.recording()
    assert [samples(first, name) for name in ("one", "two", "park")] == [2, 0, 2]
    assert [samples(second, name) for name in ("one", "two", "park")] == [0, 3, 3]


def test_a_sampler_runs_beside_another_and_a_profile():
    outer, inner = new_sampler(threads="current"), new_sampler(threads="current")
    with outer, fastlsprof.Profile() as profile, inner:
        one(outer, 2)
        one(inner, 3)
    assert (endings(outer.recording()), endings(inner.recording())) == ({"one": 2}, {"one": 3})
    assert samples(profile.recording(), "one") == 2


def test_the_file_keeps_samples_and_lines_and_opens_in_pstats(tmp_path):
    path = tmp_path / "samples.prof"
    with new_sampler() as sampler:
        one(sampler, 3)
    recording = sampler.recording()
    sampler.dump_stats(path)
    loaded = fastlsprof.load(path)
    assert loaded.report("tree") == recording.report("tree")
    assert loaded.lines.report() == recording.lines.report()
    [row] = [row for key, row in pstats.Stats(str(path)).stats.items() if key[2] == "one"]
    assert row[1] == 3
    assert samples(fastlsprof.load(path, path).lines, "one") == 6


@pytest.mark.parametrize("view", ["flat", "graph", "tree"])
def test_reports_speak_of_samples(view):
    words = recorded(one, 2, threads="current").report(view).split()
    assert "samples" in words and "calls" not in words


def test_a_recursive_function_counts_once_in_a_sample():
    with parked("deep", route=lambda stay: descend(30, stay)):
        recording = recorded(one, 2)
    [function] = [function for function in recording.functions if function.name == "descend"]
    assert (function.calls, function.total_time, function.self_time) == (2, 2 * INTERVAL, 0)


def test_the_cpu_clock_leaves_out_a_thread_that_waits():
    with parked("idle") as [thread]:
        wait_until_asleep(thread)
        with new_sampler(clock="cpu") as sampler:
            burn()
            one(sampler)
    assert endings(thread_named(sampler.recording(), "MainThread")).keys() == {"one"}
    assert samples(sampler.recording(), "park") == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs exact CPU time")
def test_the_cpu_clock_has_a_sample_for_each_interval_of_cpu_time():
    before = time.thread_time()
    with new_sampler(0.001, clock="cpu", threads="current") as sampler:
        burn(0.02)
        time.sleep(0.02)
        one(sampler)
    used = time.thread_time() - before
    assert 20 <= sampler.recording().tree.calls <= used / 0.001 + 1


@pytest.mark.skipif(WINDOWS, reason="needs CPU time that is finer than the scheduler's tick")
def test_the_cpu_clock_sees_threads_that_live_for_less_than_an_interval():
    """Each thread has an even chance of one sample, so all 40 miss once in 10**12 runs."""

    def brief():
        burn(0.005)
        one(sampler)

    with new_sampler(0.01, clock="cpu") as sampler:
        for _ in range(40):
            in_threads(brief)
    assert 0 < samples(read_timed(sampler), "one") <= 40


def test_current_means_the_thread_that_enables():
    sampler = new_sampler(threads="current")
    with parked("idle"):
        in_threads(lambda: sampler.runcall(one, sampler))
    assert [endings(thread) for thread in sampler.recording().threads] == [{"one": 1}]


def test_threads_keep_their_names_after_they_end():
    with parked("reader", "twin", "twin", "žluť 🧵"), new_sampler() as sampler:
        one(sampler)
    threads = sampler.recording().threads
    names = {thread.name for thread in threads if samples(thread, "park") == 1}
    assert len(names) == 4 and {"reader", "twin", "žluť 🧵"} < names
    assert threading.main_thread().name in [thread.name for thread in threads]


@pytest.mark.parametrize("running", [False, True])
def test_an_id_that_ended_threads_had_too_gives_no_wrong_name(running):
    sampler, earlier = new_sampler(), [threading.Thread(name=f"old {n}") for n in range(20)]
    with sampler, parked("new") as [thread]:
        for each in earlier:
            each._native_id = thread.native_id
        one(sampler)
        if running:
            sampler.recording()
    [name] = [track.name for track in sampler.recording().threads if samples(track, "park")]
    assert name == "new" if running else name.startswith("thread ")


def test_threads_after_the_256th_are_added_up():
    with parked(*map(str, range(300))):
        recording = recorded(one, 2)
    by_name = {thread.name: samples(thread, "park") for thread in recording.threads}
    assert by_name.pop("other threads") == 2 * (300 - 256)
    assert list(by_name.values()) == [2] * 256


def test_equal_stacks_take_no_more_room():
    sampler = new_sampler(capacity=20, threads="current")
    in_threads(lambda: sampler.runcall(one, sampler, 100))
    assert endings(sampler.recording()) == {"one": 100}
    assert "full" not in sampler.recording().report()


def test_a_full_sampler_says_how_many_it_dropped_and_what_to_change():
    with new_sampler(capacity=200, threads="current") as sampler:
        one(sampler, 3)
        descend(300, lambda: two(sampler, 2))
    message = "full, and 2 of 5 samples were dropped.*capacity above 200"
    with pytest.warns(RuntimeWarning, match=message):
        recording = sampler.recording()
    assert endings(recording) == {"one": 3}
    assert "The sampler was full" in recording.report()
    sampler.clear()
    assert "were dropped" not in sampler.recording().report()


def test_taking_and_clearing_gives_each_period_its_own_samples():
    periods = []
    with parked("idle"), new_sampler() as sampler:
        for rounds in 1, 0, 2, 3:
            one(sampler, rounds)
            periods.append(sampler.recording(clear=True))
    assert [samples(period, "park") for period in periods] == [1, 0, 2, 3]
    assert not sampler.recording().functions
    infos = [period._data.info for period in periods]
    ends = [info.started + info.duration for info in infos]
    assert [info.started for info in infos[1:]] == pytest.approx(ends[:-1], rel=0, abs=1e-5)


@pytest.mark.filterwarnings("ignore:.*kept changing")
def test_the_timer_has_one_sample_for_each_interval_while_they_are_taken_and_cleared():
    """The clock is read on both sides of the start and of the stop, so no delay can fail this."""
    with parked("idle"):
        sampler, before = timed_sampler(), time.perf_counter()
        with sampler:
            start = time.perf_counter()
            periods = [sampler.recording(clear=True) for _ in range(200)]
            end = time.perf_counter()
            sampler.sample_now()  # An overdue round comes first.
        after = time.perf_counter()
    timed = sum(samples(period, "park") for period in [*periods, sampler.recording()]) - 1
    assert (end - start) // SHORT_INTERVAL <= timed <= (after - before) // SHORT_INTERVAL + 1
