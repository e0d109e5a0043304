"""compensate=True. A timer that moves at each reading is a profiler whose cost is known exactly."""

import functools
import pstats
import sys
import threading

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fastlsprof
from programs import programs, run_program
from support import Clock, counts, leaf, rows


@pytest.fixture
def clock():
    return Clock(step=1)


@pytest.fixture
def new_compensated(new_profile, clock):
    return functools.partial(new_profile, clock, 1.0, compensate=True)


@pytest.fixture
def program(clock):
    def helper():
        clock.now += 10

    def items():
        for _ in "ab":
            clock.now += 100
            yield

    def descend(depth):
        clock.now += 1000
        return depth and descend(depth - 1)

    def main():
        for _ in range(5):
            helper()
            len("")
        for _ in items():
            pass
        descend(2)

    return main


def times(recording):
    return {f.name.rpartition(".")[2]: (f.self_time, f.total_time) for f in recording.functions}


def test_only_the_programs_own_time_is_left(new_compensated, program):
    profile = new_compensated(tree=True)
    profile.runcall(program)
    recording = profile.recording()
    found = times(recording)
    assert found["main"] == (0, 3250)
    assert (found["helper"], found["items"]) == ((50, 50), (200, 200))
    assert (found["descend"], found["len>"]) == ((3000, 3000), (0, 0))
    # Two readings for each of the 16 calls in main, and one inside main and inside disable().
    assert found["OVERHEAD"] == (34, 34)
    assert [node.total_time for node in recording.tree.children] == [3250, 0, 34]
    main = recording.functions[0]
    assert [edge.total_time for edge in main.callees.values()] == [50, 0, 200, 3000]
    assert (main.raw_self_time, main.raw_total_time) == (15, 3283)  # around 14 calls


def test_getstats_and_pstats_agree_and_counts_do_not_change(new_profile, new_compensated, program):
    plain, profile = new_profile(), new_compensated()
    plain.runcall(program)
    profile.runcall(program)
    assert counts(profile) == {**counts(plain), "OVERHEAD": 0}
    assert rows(profile)["descend"][1:5] == (3, 2, 3000, 3000)
    assert pstats.Stats(profile).stats["~", 0, "OVERHEAD"] == (0, 0, 34, 34, {})
    assert profile.recording().tree is None


def test_raw_times_survive_saving_and_merging(
    new_profile, new_compensated, clock, program, tmp_path
):
    for name, profile in ("net", new_compensated()), ("raw", new_profile(clock, 1.0)):
        profile.runcall(program)
        profile.dump_stats(tmp_path / name)
    main = fastlsprof.load(tmp_path / "net", tmp_path / "raw").functions[0]
    assert (main.total_time, main.raw_total_time) == (3250 + 3283, 2 * 3283)


def test_past_the_node_budget_calls_keep_their_cost(new_compensated, program):
    profile = new_compensated(max_nodes=2)
    profile.runcall(program)
    assert times(profile.recording())["helper"] == (50, 50)
    assert times(profile.recording())["items"] == (203, 203)
    assert "not compensated" in profile.recording().report()


def test_the_built_in_clock_is_calibrated_once(new_profile, monkeypatch):
    new_profile(compensate=True).runcall(leaf)
    monkeypatch.delattr("fastlsprof._calibration._measure")
    profile = new_profile(compensate=True)
    profile.runcall(lambda: [leaf() for _ in range(100)])
    recording = profile.recording()
    raw = sum(function.raw_self_time for function in recording.functions)
    assert recording.total_time == pytest.approx(raw)
    assert counts(profile)["leaf"] == 100


@pytest.mark.parametrize("timer", [lambda: 1 / 0, lambda: "noon", lambda: float("nan")])
def test_a_failing_timer_is_reported_as_without_compensation(new_profile, monkeypatch, timer):
    reports = []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: reports.append(report.exc_type))
    new_profile(timer).runcall(leaf)
    expected, reports[:] = reports[:], []
    profile = new_profile(timer, compensate=True)
    profile.runcall(leaf)
    assert reports == expected != []
    assert counts(profile)["leaf"] == 1


def test_a_calibration_that_saw_no_events_is_not_kept(new_profile, monkeypatch):
    known = {}
    monkeypatch.setattr("fastlsprof._calibration._known", known)
    profile, previous = new_profile(compensate=True), sys.gettrace()

    def tracer(*_):
        profile.enable()
        profile.disable()

    sys.settrace(tracer)
    try:
        leaf()
    finally:
        sys.settrace(previous)
    assert known == {}


def test_calibration_and_another_profiler_do_not_disturb_each_other(
    new_profile, new_compensated, program
):
    profile = new_compensated(threads="current")
    with new_profile(threads="all") as other:
        thread = threading.Thread(target=profile.runcall, args=[program])
        thread.start()
        thread.join()
    assert not {"costs", "_record", "_run_twice", "_function"} & set(counts(other))
    assert times(profile.recording())["helper"] == (50, 50)


def test_a_refused_enable_leaves_nothing_in_the_running_profiler(new_profile, new_compensated):
    profile = new_compensated()
    with new_profile() as other, pytest.raises(ValueError, match="another profiler"):
        profile.enable()
    assert "_function" not in counts(other)


@settings(max_examples=15, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(source=programs, cost=st.sampled_from([0.3, 4.0]), budget=st.sampled_from([5, 10_000]))
def test_nothing_is_negative_and_no_child_exceeds_its_parent(
    new_profile, monkeypatch, source, cost, budget
):
    kinds = "none", "python", "callback", "resume", "builtin", "method"
    monkeypatch.setattr(
        "fastlsprof._calibration.costs", lambda *_: dict.fromkeys(kinds, (cost, cost))
    )
    clock = Clock(step=1)
    profile = new_profile(clock, 1.0, tree=True, max_nodes=budget, compensate=True)
    run_program(source, profile, clock)
    recording = profile.recording()
    for function in recording.functions:
        assert 0 <= function.self_time <= function.total_time
        assert all(
            0 <= e.total_time <= function.total_time + 1e-9 for e in function.callees.values()
        )
    pending = [recording.tree]
    while pending:
        node = pending.pop()
        assert node.self_time >= 0
        assert node.total_time == pytest.approx(
            node.self_time + sum(c.total_time for c in node.children)
        )
        pending += node.children
    assert recording.tree.total_time == pytest.approx(recording.total_time)
