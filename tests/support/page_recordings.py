"""Threads of any shape and size, for the tests of the page."""

import random

from fastlsprof._model.columns import floats, integers, largest
from fastlsprof._model.symbols import Symbol
from fastlsprof._model.tables import ROOT, EdgeTable, FunctionTable, SpanTable, Track, TreeTable


def symbol(name, file="/app/main.py"):
    return Symbol(name, file, 1, name)


def track_of(nodes, name="MainThread"):
    """Make a thread from (parent, site, self time) for each node, called once. The root is 0."""
    parent, symbols, own = zip((-1, None, 0), *nodes, strict=True)
    total = list(own)
    for node in range(len(nodes), 0, -1):
        total[parent[node]] += total[node]
    rows = {each: row for row, each in enumerate(dict.fromkeys(symbols[1:]))}
    function = [rows.get(each, ROOT) for each in symbols]

    def add_up(keys):
        sums = {}
        for node, key in keys:
            calls, self_time, total_time = sums.get(key, (0, 0, 0))
            sums[key] = calls + 1, self_time + own[node], total_time + total[node]
        calls, self_time, total_time = ([s[i] for s in sums.values()] for i in range(3))
        return list(sums), (integers(calls), integers(calls), floats(self_time), floats(total_time))

    below = range(1, len(parent))
    _, figures = add_up((n, function[n]) for n in below)
    pairs, edges = add_up((n, (function[parent[n]], function[n])) for n in below if parent[n])
    calls = integers([0] + [1] * len(nodes))
    return Track(
        name,
        FunctionTable(list(rows), *figures),
        EdgeTable(integers(p[0] for p in pairs), integers(p[1] for p in pairs), *edges),
        TreeTable(integers(parent), integers(function), calls, floats(own), floats(total)),
    )


def random_part(size, name="MainThread"):
    rng = random.Random(name)
    nodes = [(rng.randrange(n + 1), symbol(f"f{n}"), rng.randrange(1, 100)) for n in range(size)]
    return track_of(nodes, name)


def timed_track(calls, name="MainThread"):
    """Make a thread from (site, depth, start, duration) for each call, in order of start."""
    nodes, above = [], [0]
    for site, depth, _, duration in calls:
        del above[depth + 1 :]
        if depth:
            nodes[above[-1] - 1][2] -= duration
        nodes.append([above[-1], site, duration])
        above.append(len(nodes))
    track = track_of(nodes, name)
    _, depths, starts, durations = zip(*calls, strict=True)
    rows = track.tree.function[1:]
    longest = largest(durations, rows, len(track.functions.symbol))
    return track._replace(
        functions=track.functions._replace(longest_call=longest),
        spans=SpanTable(rows, integers(depths), floats(starts), floats(durations)),
    )
