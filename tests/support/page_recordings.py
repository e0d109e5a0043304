"""Threads of any shape and size, for the tests of the page."""

import random

from fastlsprof._model.columns import largest
from fastlsprof._model.data import ProfileData
from fastlsprof._model.symbols import Symbol
from fastlsprof._model.tables import ROOT, EdgeTable, FunctionTable, SpanTable, TreeTable
from fastlsprof._model.timeline import TrackTimeline
from fastlsprof._model.tracks import Track, TrackId
from support.model import table


def symbol(name, file="/app/main.py"):
    return Symbol(name, file, 1, name)


def track_of(nodes, name="MainThread"):
    """Make a thread from (parent, symbol, self time) for each node, called once. The root is 0."""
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
        return [(*key, n, n, self_time, total) for key, (n, self_time, total) in sums.items()]

    below = range(1, len(parent))
    edges = add_up((n, (function[parent[n]], function[n])) for n in below if parent[n])
    calls = [0] + [1] * len(nodes)
    return Track(
        TrackId(name),
        table(FunctionTable, *add_up((n, (symbols[n],)) for n in below)),
        table(EdgeTable, *edges),
        table(TreeTable, *zip(parent, function, calls, own, total, strict=True)),
    )


def random_part(size, name="MainThread"):
    rng = random.Random(name)
    nodes = [(rng.randrange(n + 1), symbol(f"f{n}"), rng.randrange(1, 100)) for n in range(size)]
    return track_of(nodes, name)


def timed_track(calls, name="MainThread"):
    """Make a track and a timeline from (symbol, depth, start, duration) for each call, in order."""
    nodes, above = [], [0]
    for called, depth, _, duration in calls:
        del above[depth + 1 :]
        if depth:
            nodes[above[-1] - 1][2] -= duration
        nodes.append([above[-1], called, duration])
        above.append(len(nodes))
    track = track_of(nodes, name)
    rows = zip(track.tree.function[1:], calls, strict=True)
    spans = table(SpanTable, *((row, *call[1:]) for row, call in rows))
    longest = largest(spans.duration, spans.function, track.functions.size)
    track = track._replace(functions=track.functions.replace(longest_call=longest))
    return track, TrackTimeline(track.id, track.functions.symbol, spans)


def timed_profile(*timed_tracks, info):
    tracks, timeline = zip(*timed_tracks, strict=True)
    return ProfileData(tracks, info, timeline=filter(None, timeline))
