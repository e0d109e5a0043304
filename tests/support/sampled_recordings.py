"""Sampled recordings with known content."""

from fastlsprof._derive import part_from_lines
from fastlsprof._recording import Recording
from fastlsprof._tables import ROOT, Info, LineTable, Site, floats, integers

MAIN, WALK, LEAF = (
    Site(name, "app.py", line, name) for name, line in [("main", 1), ("walk", 10), ("leaf", 20)]
)
STACKS = {
    ((MAIN, 5), (WALK, 12)): 10,
    ((MAIN, 5), (WALK, 13), (WALK, 12)): 30,
    ((MAIN, 5), (WALK, 13), (WALK, 13), (LEAF, 21)): 40,
    ((MAIN, 3), (LEAF, 21)): 15,
    ((MAIN, 2),): 5,
}


def part_of(stacks, interval=0.002, name="MainThread"):
    totals = {(): 0}
    for stack, samples in stacks.items():
        for depth in range(len(stack) + 1):
            totals[stack[:depth]] = totals.get(stack[:depth], 0) + samples
    paths = list(totals)
    sites = list(dict.fromkeys(path[-1][0] for path in paths[1:]))
    lines = LineTable(
        integers(paths.index(path[:-1]) if path else -1 for path in paths),
        integers(sites.index(path[-1][0]) if path else ROOT for path in paths),
        integers(path[-1][1] if path else 0 for path in paths),
        integers(totals.values()),
        floats(stacks.get(path, 0) * interval for path in paths),
        floats(samples * interval for samples in totals.values()),
    )
    return part_from_lines(name, sites, lines)


def sampled(stacks=STACKS, interval=0.002, clock="wall"):
    """By default, what samples/version-1-sampled.pstats holds."""
    parts = [part_of(stacks, interval)] if stacks else []
    return Recording(parts, Info("app.py", (), clock, interval))
