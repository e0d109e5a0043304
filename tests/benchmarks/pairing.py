"""Paired runs, and the arithmetic on them.

A machine's speed drifts within seconds, so only runs made back to back are compared.
"""

import gc
import statistics
import time
from dataclasses import dataclass
from typing import NamedTuple


class Pair(NamedTuple):
    """The seconds that the same work took without a profiler and under one."""

    plain: float
    profiled: float

    @property
    def slowdown(self):
        return self.profiled / self.plain

    @property
    def added(self):
        return self.profiled - self.plain


@dataclass(frozen=True)
class Estimate:
    """The median of some samples. Their spread is half the interquartile range."""

    median: float
    spread: float | None
    samples: list[float]

    @classmethod
    def of(cls, samples):
        samples = list(samples)
        spread = None
        if len(samples) > 1:
            low, _, high = statistics.quantiles(samples, method="inclusive")
            spread = (high - low) / 2
        return cls(statistics.median(samples), spread, samples)

    def __format__(self, spec):
        spread = "" if self.spread is None else f" ±{self.spread:{spec}}"
        return f"{self.median:{spec}}{spread}"


def seconds(work, clock=time.perf_counter):
    gc.collect()  # Every run then meets the same collections.
    start = clock()
    work()
    return clock() - start


def run_pair(work, profiler, clock=time.perf_counter):
    """Time work() plain, then inside the context manager that profiler() returns."""
    # Switching a hook on or off makes the interpreter instrument and specialise the code
    # afresh, so each side starts with a run that is not timed.
    work()
    plain = seconds(work, clock)
    with profiler():
        work()
        profiled = seconds(work, clock)
    return Pair(plain, profiled)


def run_pairs(work, profilers, count, clock=time.perf_counter):
    """Return {name: pairs}. The profilers take turns, so that a slow spell hits them alike."""
    pairs = {name: [] for name in profilers}
    gc.collect()
    gc.freeze()  # What the harness holds is no part of the work's collections.
    try:
        for _ in range(count):
            for name, profiler in profilers.items():
                pairs[name].append(run_pair(work, profiler, clock))
    finally:
        gc.unfreeze()
    return pairs


def slowdown(pairs):
    return Estimate.of(pair.slowdown for pair in pairs)


def mean_slowdown(estimates):
    return statistics.geometric_mean(estimate.median for estimate in estimates)


def added_time_ratio(theirs, ours):
    """How many times more one slowdown adds than another; None if noise hid what ours adds."""
    return (theirs - 1) / (ours - 1) if ours > 1 else None
