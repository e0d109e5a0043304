"""The benchmarks' arithmetic and verdicts, on made-up times."""

from contextlib import contextmanager
from functools import partial

import pytest

from benchmarks.pairing import Estimate, Pair, added_time_ratio, mean_slowdown, run_pairs, slowdown
from benchmarks.report import Table, Target
from benchmarks.suites import overhead, scale


class Machine:
    """Work takes 2 s times the profiler's factor, and 100 s more just after a switch."""

    def __init__(self):
        self.now = 0
        self.factor = 1
        self.cold = True
        self.factors_used = []

    def work(self):
        self.now += 2 * self.factor + 100 * self.cold
        self.cold = False

    @contextmanager
    def profiler(self, factor):
        self.factors_used.append(factor)
        self.factor, self.cold = factor, True
        yield
        self.now += 1000
        self.factor, self.cold = 1, True


def test_profilers_take_turns_and_only_warm_runs_are_timed():
    machine = Machine()
    profilers = {"slow": partial(machine.profiler, 5), "fast": partial(machine.profiler, 3)}
    pairs = run_pairs(machine.work, profilers, 2, clock=lambda: machine.now)
    assert pairs == {"slow": [Pair(2, 10)] * 2, "fast": [Pair(2, 6)] * 2}
    assert machine.factors_used == [5, 3, 5, 3]


def test_slowdown_is_the_median_of_ratios_not_the_ratio_of_medians():
    assert slowdown([Pair(1, 2), Pair(2, 20), Pair(4, 12)]).median == 3


def test_spread_is_half_the_interquartile_range():
    assert f"{Estimate.of([1, 2, 3, 6, 100]):.1f}" == "3.0 ±2.0"


def test_one_sample_claims_no_spread():
    assert f"{Estimate.of([3]):.1f}" == "3.0"


def test_mean_is_geometric():
    assert mean_slowdown([Estimate.of([2]), Estimate.of([8])]) == pytest.approx(4)


@pytest.mark.parametrize(("ours", "expected"), [(2, 3), (7, 0.5), (1, None), (0.9, None)])
def test_added_time_leaves_out_the_plain_run(ours, expected):
    assert added_time_ratio(4, ours) == expected


@pytest.mark.parametrize(
    ("realistic", "micro", "verdicts"),
    [(2, 9, [True, True]), (3, 1.1, [False, True]), (2, 11, [True, False]), (1, 9, [False, True])],
)
def test_micro_cases_count_only_for_the_never_slower_target(realistic, micro, verdicts):
    results = {
        "cProfile": {"json": [Pair(1, 4)], "recursion": [Pair(1, 10)]},
        "fastlsprof": {"json": [Pair(1, realistic)], "recursion": [Pair(1, micro)]},
    }
    assert [target.met for target in overhead.targets(results)] == verdicts


@pytest.mark.parametrize(("costs", "met"), [((50, 60, 100), True), ((50, 101, 60), False)])
def test_growth_is_judged_at_the_worst_size(costs, met):
    assert scale.growth_target("cost", [Estimate.of([cost]) for cost in costs]).met is met


def test_table_is_restructuredtext():
    table = Table("Title", ["size", "time"], [[1000, Estimate.of([1, 3])], ["mean", None]], 1)
    assert str(table).splitlines() == [
        ".. table:: Title",
        "",
        "   =====  ========",
        "   size   time",
        "   =====  ========",
        "   1,000  2.0 ±0.5",
        "   mean   n/a",
        "   =====  ========",
    ]


@pytest.mark.parametrize(("met", "word"), [(True, "met"), (False, "missed")])
def test_target_states_its_verdict(met, word):
    assert str(Target("it is fast", "3 s", met)) == f"- Target **{word}**: it is fast (3 s)."
