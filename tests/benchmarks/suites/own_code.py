"""What it costs to record only one's own code, with and without its lines."""

import cProfile
import sys
from contextlib import contextmanager
from functools import partial
from types import FunctionType

import fastlsprof

from ..pairing import Pair, added_time_ratio, run_pairs, seconds, slowdown
from ..report import Note, Table, Target, versions
from ..workloads import programs

ONLY, LINES, FULL, RIVAL = "only=MINE", "lines=True", "fastlsprof", "line_profiler"
LIMITS = {ONLY: 1.05, LINES: 1.10}
LOOP = "tight loop"
ADDED_TIME_TARGET = 5


@contextmanager
def line_profiler(functions):
    """As if each of the functions had its decorator."""
    from line_profiler import LineProfiler

    profiler = LineProfiler()
    for function in functions:
        profiler.add_function(function)
    with profiler:
        yield


PROFILERS = {
    "cProfile": cProfile.Profile,
    FULL: fastlsprof.Profile,
    ONLY: partial(fastlsprof.Profile, only=fastlsprof.MINE),
    LINES: partial(fastlsprof.Profile, lines=True),
}


def functions_of(work):
    cells = (cell.cell_contents for cell in work.__closure__)
    return [work, *(value for value in cells if type(value) is FunctionType and is_own(value))]


def is_own(function):
    return function.__module__ == programs.__name__


def first_run(work, profiler):
    """With the starting and the stopping, and the first sight of each function."""

    def profiled():
        with profiler():
            work()

    work()
    return Pair(seconds(work), seconds(profiled))


def targets(results):
    """`results` is the median slowdown of each workload under each profiler."""
    if sys.version_info < (3, 12):
        slower = [name for name, row in results.items() if row[LINES] > row[RIVAL]]
        claim = f"``{LINES}`` is no slower than {RIVAL}"
        yield Target(claim, f"slower: {', '.join(slower) or 'none'}", met=not slower)
        return
    for column, limit in LIMITS.items():
        worst = max(results[name][column] for name in programs.DRIVERS)
        claim = f"with ``{column}``, driving a library takes at most {limit:.2f} times as long"
        yield Target(claim, f"at worst {worst:.3f}", met=worst <= limit)
    loop = results[LOOP]
    yield Target(
        f"on the {LOOP}, ``{ONLY}`` is no slower than the full profile",
        f"{loop[ONLY]:.2f} against {loop[FULL]:.2f}",
        met=loop[ONLY] <= loop[FULL],
    )
    ratio = added_time_ratio(loop[RIVAL], loop[LINES]) or 0.0
    yield Target(
        f"there, {RIVAL} adds at least {ADDED_TIME_TARGET} times what ``{LINES}`` adds",
        f"{ratio:.2f} times",
        met=ratio >= ADDED_TIME_TARGET,
    )


def run(options):
    yield Note(f"Versions: {versions([*programs.DRIVERS, RIVAL])}.")
    steady, first = {}, []
    for name, prepare in {**programs.DRIVERS, LOOP: programs.tight_loop}.items():
        work = prepare()
        pairs = run_pairs(work, PROFILERS, options.pairs)
        cold = [
            [first_run(work, PROFILERS[column]) for _ in range(options.pairs)] for column in LIMITS
        ]
        first.append([name, cold[0][0].plain * 1e3, *map(slowdown, cold)])
        # Last, since it replaces the functions' code.
        rival = partial(line_profiler, functions_of(work))
        pairs |= run_pairs(work, {RIVAL: rival}, min(options.pairs, 5))
        steady[name] = {column: slowdown(each) for column, each in pairs.items()}
    rows = [[name, *row.values()] for name, row in steady.items()]
    yield Table("Slowdown", ["workload", *PROFILERS, RIVAL], rows)
    yield Table("Slowdown of a single short run", ["workload", "plain (ms)", *LIMITS], first)
    yield from targets({n: {c: e.median for c, e in row.items()} for n, row in steady.items()})
