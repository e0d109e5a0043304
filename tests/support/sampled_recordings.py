"""Sampled recordings with known content."""

from fastlsprof._model.data import SAMPLED, Info
from fastlsprof._model.symbols import Symbol
from fastlsprof._model.tables import ROOT, LineTable
from fastlsprof._model.tracks import TrackId
from fastlsprof._model.trees import track_from_samples
from support.model import recording_of

MAIN, WALK, LEAF = (
    Symbol(name, "app.py", line, name) for name, line in [("main", 1), ("walk", 10), ("leaf", 20)]
)
STACKS = {
    ((MAIN, 5), (WALK, 12)): 10,
    ((MAIN, 5), (WALK, 13), (WALK, 12)): 30,
    ((MAIN, 5), (WALK, 13), (WALK, 13), (LEAF, 21)): 40,
    ((MAIN, 3), (LEAF, 21)): 15,
    ((MAIN, 2),): 5,
}


def track_of(stacks, interval=0.002, name="MainThread"):
    paths = list(dict.fromkeys(s[:depth] for s in [(), *stacks] for depth in range(len(s) + 1)))
    symbols = list(dict.fromkeys(path[-1][0] for path in paths[1:]))
    columns = (
        [paths.index(path[:-1]) if path else -1 for path in paths],
        [symbols.index(path[-1][0]) if path else ROOT for path in paths],
        [path[-1][1] if path else 0 for path in paths],
        [stacks.get(path, 0) for path in paths],
    )
    table = LineTable.from_rows(["self_samples"], zip(*columns, strict=True))
    return track_from_samples(TrackId(name), symbols, table, interval)


def sampled(stacks=STACKS, interval=0.002, clock="wall"):
    """By default, what samples/version-1-sampled.pstats holds."""
    tracks = [track_of(stacks, interval)] if stacks else []
    return recording_of(tracks, Info(SAMPLED, "app.py", (), clock, interval))
