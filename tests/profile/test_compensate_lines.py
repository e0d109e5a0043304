"""compensate=True with `only` and `lines`. Under a timer that moves at each reading, it must leave
what a timer that only the program moves would have shown."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastlsprof
from fastlsprof._analysis.overhead import share_out
from fastlsprof._readout.compensation import calibration
from support import Clock
from support.filtered import APP, by_name, lines_of, load
from support.programs import programs, run_program, seeded

PROGRAMS = {
    "loop": """
        def main():
            clock.now += 100
            for _ in range(20):
                clock.now += 1
                len("")
            for _ in range(5): pass
    """,
    "wrapped": """
        def main():
            for _ in range(5):
                step = (
                    3 +
                    len("")
                )
                clock.now += step
    """,
    "calls": """
        def step(time):
            time += 0
            clock.now += time
        def outer():
            step(7)
        def main():
            for _ in range(10):
                step(1)
            step(1000)
            outer(); step(3)
    """,
    "library": """
        def back():
            clock.now += 30
        def main():
            for _ in range(3):
                helper(2)
            each(back)
            table = Table()
            for _ in items():
                table.method()
    """,
    "generator": """
        def numbers():
            clock.now += 50
            for number in range(4):
                clock.now += 9
                yield number
        def main():
            for _ in numbers():
                clock.now += 2
    """,
}
RECURSION = """
    def descend(depth):
        clock.now += 100
        if depth:
            descend(depth - 1)
    def main():
        descend(4)
"""


def record(source, step, **options):
    clock = Clock(step=step)
    profile = fastlsprof.Profile(clock, 1.0, only=APP, **options)
    profile.runcall(load(source, clock)["main"])
    return profile.recording()


def calls_from_lines(recording):
    track = recording._data.whole
    return {
        (line, track.functions.symbol[callee].name): (calls, time)
        for _, line, callee, calls, time in track.line_calls.rows(
            "function", "line", "callee", "calls", "total_time"
        )
    }


def nearly(figures):
    return {key: pytest.approx(value, abs=1e-9) for key, value in figures.items()}


@pytest.mark.parametrize("lines", [False, True])
@pytest.mark.parametrize("source", [*PROGRAMS.values(), RECURSION], ids=[*PROGRAMS, "recursion"])
def test_functions_keep_their_own_time_and_overhead_has_the_rest(source, lines):
    true, raw = (record(source, step, lines=lines) for step in (0, 1))
    net = record(source, 1, lines=lines, tree=True, compensate=True)
    overhead = raw.total_time - true.total_time
    assert by_name(net) == nearly({**by_name(true), "OVERHEAD": (0, overhead, overhead)})
    assert net.tree.total_time == pytest.approx(raw.total_time)


@pytest.mark.parametrize("subcalls", [True, False])
@pytest.mark.parametrize("source", PROGRAMS.values(), ids=PROGRAMS)
def test_lines_and_their_calls_keep_their_own_time(source, subcalls):
    true = record(source, 0, lines=True)
    net = record(source, 1, lines=True, subcalls=subcalls, compensate=True)
    assert lines_of(net) == nearly(lines_of(true))
    assert calls_from_lines(net) == nearly(calls_from_lines(true))


def test_a_recursive_line_counts_each_moment_once():
    found = lines_of(record(RECURSION, 1, lines=True, compensate=True))
    assert found["descend", 2] == pytest.approx((5, 500, 500))
    assert found["descend", 4] == pytest.approx((4, 0, 400), rel=0.02, abs=1e-9)  # an estimate
    assert found["main", 6] == pytest.approx((1, 0, 500))


def test_a_librarys_rows_have_costs_of_their_own(monkeypatch):
    inside = {"python": 1, "callback": 4, "library": 2, "library resume": 0.5}
    costs = calibration.Costs({kind: (inside.get(kind, 0), 0) for kind in calibration.LOOPS})
    monkeypatch.setattr(calibration, "costs", lambda *_: costs)
    true, net = (by_name(record(PROGRAMS["library"], 0, compensate=on)) for on in (False, True))
    taken = [true[name][1] - net[name][1] for name in ("helper", "items", "back")]
    assert taken == [3 * 2, 3 * 0.5, 2 * 4]


@pytest.mark.parametrize(
    ("amount", "parts"), [(3, [1, 2, 0]), (1.5, [0.5, 1, 0]), (9, [3, 2, 4]), (99, [5, 2, 8])]
)
def test_sharing_out(amount, parts):
    assert share_out(amount, wanted=[1, 7, 0], room=[5, 2, 8]) == parts


@pytest.mark.usefixtures("finalisers_may_raise")
@seeded(15)
@given(source=programs, cost=st.sampled_from([0.3, 4.0]), budget=st.sampled_from([5, 10_000]))
def test_lines_add_up_and_none_is_negative(monkeypatch, source, cost, budget):
    costs = calibration.Costs(dict.fromkeys(calibration.LOOPS, (cost, cost)), 1 + cost, cost, cost)
    monkeypatch.setattr(calibration, "costs", lambda *_: costs)
    clock = Clock(step=1)
    profile = fastlsprof.Profile(clock, 1.0, lines=True, max_nodes=budget, compensate=True)
    run_program(source, profile, clock)
    track, own = profile.recording()._data.whole, Counter()
    for function, self_time, total_time in track.hits.rows("function", "self_time", "total_time"):
        assert 0 <= self_time <= total_time <= track.functions.total_time[function] + 1e-9
        own[function] += self_time
    assert own
    assert own == nearly({function: track.functions.self_time[function] for function in own})
    assert all(time >= 0 for time in track.line_calls.total_time)
    assert sum(track.functions.self_time) == pytest.approx(sum(track.functions.raw_self_time))
