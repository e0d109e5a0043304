"""Recordings with known content, for the tests of file formats."""

from fastlsprof._model.columns import floats, integers
from fastlsprof._model.data import EXACT, Info, Note
from fastlsprof._model.symbols import Symbol, scope_symbol
from fastlsprof._model.tables import ROOT, TRUNCATED, EdgeTable, FunctionTable, TreeTable
from fastlsprof._model.tracks import Track, TrackId
from support.line_recordings import counted_lines
from support.model import recording_of, renamed, table
from support.page_recordings import symbol, timed_profile, timed_track
from support.scope_recordings import marked
from support.tagged_recordings import shop

MAIN = Symbol("App.main", "app.py", 3, "main")
FIRST = Symbol("<lambda>", "caf\xe9\udcff.py", 7, "<lambda>", "4")
SECOND = FIRST._replace(variant="20")
LEN = Symbol("<built-in method builtins.len>", "~", 0, "<built-in method builtins.len>")


def two_threads():
    """What samples/version-1.pstats, version-2.pstats and version-3.pstats hold."""
    main = Track(
        TrackId("MainThread"),
        table(
            FunctionTable, (MAIN, 1, 1, 1.0, 7.0), (FIRST, 3, 2, 2.0, 2.0), (SECOND, 5, 5, 4.0, 4.0)
        ),
        table(EdgeTable, (0, 1, 2, 2, 1.5, 2.0), (1, 1, 1, 1, 0.5, 0.5), (0, 2, 5, 5, 4.0, 4.0)),
        table(
            TreeTable,
            (-1, ROOT, 0, 0.0, 7.0),
            (0, 0, 1, 1.0, 7.0),
            (1, 1, 2, 1.5, 2.0),
            (1, 2, 5, 4.0, 4.0),
            (2, TRUNCATED, 1, 0.5, 0.5),
        ),
    )
    worker = Track(
        TrackId("worker"),
        table(FunctionTable, (LEN, 2**40, 2**40, 0.25, 0.25)),
        table(EdgeTable),
        table(TreeTable, (-1, ROOT, 0, 0.0, 0.25), (0, 0, 2**40, 0.25, 0.25)),
    )
    return recording_of([main, worker], Info(EXACT, "app.py", (Note("", "A note."),)))


def one_tree(symbols, *nodes):
    """Nodes are (parent, function, self time). Only the tree's self times are meaningful."""
    functions = table(FunctionTable, *[(each, 1, 1, 0.0, 0.0) for each in symbols])
    rows = [(parent, function, 1, time, time) for parent, function, time in nodes]
    tree = table(TreeTable, (-1, ROOT, 0, 0.0, 0.0), *rows)
    return recording_of([Track(TrackId("MainThread"), functions, table(EdgeTable), tree)], Info())


def two_processes():
    """A thread and a task, with overlapping timelines, scopes and every optional metric."""
    track, calls = timed_track([(symbol("main"), 0, 0, 8), (symbol("query"), 1, 1, 2)])
    _, scopes = timed_track([(scope_symbol("request", "web", "read", 0), 0, 0.5, 4)])
    functions = track.functions.replace(
        invocations=integers([0, 1]),
        suspended_time=floats([0, 0.25]),
        raw_self_time=floats([6.5, 2.5]),
        raw_total_time=floats([9, 2.5]),
    )
    pair = track._replace(functions=functions), calls
    first = [renamed(each, "db: worker", process="MainProcess") for each in (*pair, scopes)]
    second = [renamed(each, "", task="Task-1", process="Worker-1", pid=42) for each in pair]
    info = Info(title="app.py", started=1.7e9, duration=8.0, threshold=0.125)
    profile = timed_profile(first[:2], second, info=info)
    return profile.replace(timeline=[first[1], first[2], second[1], second[1]])


# What each of samples/version-3-*.pstats holds.
VERSION_3 = {
    "lines": lambda: counted_lines()._data,
    "processes": two_processes,
    "sampled": lambda: shop().noted(
        "full", "{samples} over {largest}.", number=8, part=5, whole=20
    ),
    "scopes": lambda: marked()._data.noted("open", "Open: {names}.", names=(("a", 2), ("b", 1))),
}
