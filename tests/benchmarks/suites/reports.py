"""How saving, loading and showing a profile grow with it, and what a full call tree takes."""

import importlib.util
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path
from typing import NamedTuple

import fastlsprof

from ..browser import find_chromium, measure_page
from ..pairing import Estimate, seconds
from ..report import Note, Table, Target
from .scale import copies

# Only the public interface is used here, so that any release can be measured.
EXPORTS = ("html", "speedscope", "collapsed", "pprof")
VIEWS = ("flat", "graph", "tree", "layers")

MAX_RUNS = 3  # Runs at full size are long.
SECONDS_TARGET = 10
ROUND_TRIP_GROWTH_TARGET, GROWTH_TARGET = 12, 15
PAGE_MB_TARGET, RESPONSE_TARGET = 15, 2
MEMORY_MB_TARGET = 256


class Size(NamedTuple):
    functions: int
    nodes: int

    def __str__(self):
        return f"{self.functions:,} functions, {self.nodes:,} nodes"


FULL = Size(50_000, 1_000_000)


def visit(functions, count, node, nodes, fan_out=10):
    """Call on as a heap is laid out. Siblings are different functions, so each call is a node."""
    # The shift gives a function other callees in each place where it is called.
    shift = node // count * fan_out
    for child in range(node * fan_out + 1, node * fan_out + fan_out + 1):
        if child < nodes:
            functions[(child + shift) % count](functions, count, child, nodes)


def program(size):
    functions = copies(visit, size.functions)
    return partial(functions[0], functions, size.functions, 0, size.nodes)


def record(size):
    profile = fastlsprof.Profile(tree=True, max_nodes=2 * size.nodes)
    profile.runcall(program(size))
    return profile


def tenth_and_full(full):
    """Yield the size and the profile of each. The size is counted, not taken on trust."""
    for wanted in Size(full.functions // 10, full.nodes // 10), full:
        profile = record(wanted)
        yield size_of(profile.recording()), profile


def size_of(recording):
    nodes, waiting = 0, list(recording.tree.children)
    while waiting:
        nodes += 1
        waiting += waiting.pop().children
    return Size(len(recording.functions), nodes)


def time_round_trip(profile, folder):
    """Return {step: seconds}. Each step gets a new Recording, so none finds another's work done."""
    path = folder / "profile.pstats"
    return {
        "recording()": seconds(profile.recording),
        "save pstats": seconds(partial(profile.recording().save, path)),
        "load pstats": seconds(partial(fastlsprof.load, path)),
    }


def time_reports(profile, folder):
    """Likewise for the exports, which load() does not read, and the views."""
    times = {}
    for format in EXPORTS:
        save = partial(profile.recording().save, folder / f"profile.{format}", format)
        times[f"save {format}"] = seconds(save)
    for view in VIEWS:
        times[f"{view} view"] = seconds(partial(profile.recording().report, view))
    return times


def estimates(runs):
    return {step: Estimate.of(run[step] for run in runs) for step in runs[0]}


def by_size(title, label, columns, decimals=2):
    rows = [[step, *(c.get(step) for c in columns.values())] for step in columns[max(columns)]]
    return Table(title, [label, *map(str, columns)], rows, decimals)


def slowest_target(claim, times, limit):
    step = max(times, key=lambda step: times[step].median)
    worst = times[step].median
    return Target(f"{claim} {limit} s", f"slowest: {step}, {worst:.2f} s", met=worst < limit)


def growth_target(times, limit):
    small, full = times.values()
    growth = {step: full[step].median / small[step].median for step in full}
    step = max(growth, key=growth.get)
    return Target(
        f"ten times the size takes about ten times as long, at most {limit}",
        f"steepest: {step}, {growth[step]:.1f} times",
        met=growth[step] <= limit,
    )


def judge_times(title, times, growth_limit):
    yield by_size(title, "step", times, decimals=3)
    yield slowest_target("each step takes under", times[max(times)], SECONDS_TARGET)
    yield growth_target(times, growth_limit)


def round_trip(full, count):
    times, megabytes = {}, {}
    for size, profile in tenth_and_full(full):
        with tempfile.TemporaryDirectory() as directory:
            folder = Path(directory)
            times[size] = estimates([time_round_trip(profile, folder) for _ in range(count)])
            megabytes[size] = {"pstats": (folder / "profile.pstats").stat().st_size / 1e6}
    title = f"Seconds to read out, save and load (runs: {count})"
    yield from judge_times(title, times, ROUND_TRIP_GROWTH_TARGET)
    yield by_size("Megabytes in the native file", "format", megabytes)


def exports_and_views(full, count):
    has_browser = find_chromium() and importlib.util.find_spec("playwright")
    times, megabytes, responses = {}, {}, {}
    for size, profile in tenth_and_full(full):
        with tempfile.TemporaryDirectory() as directory:
            folder = Path(directory)
            times[size] = estimates([time_reports(profile, folder) for _ in range(count)])
            megabytes[size] = {f: (folder / f"profile.{f}").stat().st_size / 1e6 for f in EXPORTS}
            if has_browser:
                page = folder / "profile.html"
                responses[size] = estimates([measure_page(page) for _ in range(count)])

    title = f"Seconds for each export and view (runs: {count})"
    yield from judge_times(title, times, GROWTH_TARGET)
    yield by_size("Megabytes in each format", "format", megabytes)
    page_size = megabytes[size]["html"]
    yield Target(
        f"the page stays under {PAGE_MB_TARGET} MB",
        f"{page_size:.1f} MB",
        met=page_size < PAGE_MB_TARGET,
    )
    if has_browser:
        yield by_size("Seconds until the page has responded, in Chromium", "action", responses)
        yield slowest_target("the page responds within", responses[size], RESPONSE_TARGET)
    else:
        yield Note("Not run: the page's response, which needs Chromium and Playwright.")


def memory(size):
    """Record more paths than the default budget holds, over few functions: the tree's own cost."""
    work = program(size)
    tracemalloc.start()
    try:
        profile = fastlsprof.Profile(tree=True)
        profile.runcall(work)
        recorded = tracemalloc.get_traced_memory()[1] / 1e6
        recording = profile.recording()
        read_out = tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
    kept = size_of(recording).nodes
    yield Table(
        f"Peak megabytes at the default node budget ({kept:,} nodes for {size.nodes:,} paths)",
        ["while recording", "with recording() too"],
        [[recorded, read_out]],
        decimals=0,
    )
    yield Target(
        f"the default node budget holds memory under {MEMORY_MB_TARGET} MB",
        f"{read_out:.0f} MB",
        met=read_out < MEMORY_MB_TARGET,
    )


def run(options, full=FULL):
    count = min(options.pairs, MAX_RUNS)
    yield from round_trip(full, count)
    if not options.round_trip:
        yield from exports_and_views(full, count)
        yield from memory(Size(100, 3 * full.nodes))
