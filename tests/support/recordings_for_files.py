"""Recordings with known content, for the tests of file formats."""

from fastlsprof._model.data import EXACT, Info, Note
from fastlsprof._model.symbols import Symbol
from fastlsprof._model.tables import ROOT, TRUNCATED, EdgeTable, FunctionTable, TreeTable
from fastlsprof._model.tracks import Track, TrackId
from support.model import recording_of, table

MAIN = Symbol("App.main", "app.py", 3, "main")
FIRST = Symbol("<lambda>", "caf\xe9\udcff.py", 7, "<lambda>", "4")
SECOND = FIRST._replace(variant="20")
LEN = Symbol("<built-in method builtins.len>", "~", 0, "<built-in method builtins.len>")


def two_threads():
    """What samples/version-1.pstats and version-2.pstats hold."""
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
    functions = table(FunctionTable, *[(symbol, 1, 1, 0.0, 0.0) for symbol in symbols])
    rows = [(parent, function, 1, time, time) for parent, function, time in nodes]
    tree = table(TreeTable, (-1, ROOT, 0, 0.0, 0.0), *rows)
    return recording_of([Track(TrackId("MainThread"), functions, table(EdgeTable), tree)], Info())
