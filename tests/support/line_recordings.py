"""Recordings with exact lines and known content."""

from fastlsprof._model.data import Info, SourceFile
from fastlsprof._model.symbols import Symbol, without_source
from fastlsprof._model.tables import EdgeTable, FunctionTable, HitTable, LineCallTable
from fastlsprof._model.tracks import Track, TrackId
from fastlsprof._os.source_files import digest_of
from support.model import recording_of, table

TEXT = """\
@command
def main(rows):
    for row in rows:
        show(row)


def show(row):
    text = json.dumps(row)
    return len(text)
"""
LIBRARY = "/usr/lib/python3.13/json/__init__.py"


def counted_lines(file="/app/main.py", text=TEXT, *, held=True):
    """10 s in all. If the text is not *held* by the profile, it is for the test to write."""
    main, show = Symbol("main", file, 1, "main"), Symbol("show", file, 7, "show")
    dumps, length = Symbol("dumps", LIBRARY, 183, "dumps"), without_source("len")
    track = Track(
        TrackId("MainThread"),
        table(
            FunctionTable,
            (main, 1, 1, 1.0, 10.0),
            (show, 4, 4, 2.0, 9.0),
            (dumps, 4, 4, 6.75, 6.75),
            (length, 4, 4, 0.25, 0.25),
        ),
        table(
            EdgeTable, (0, 1, 4, 4, 2.0, 9.0), (1, 2, 4, 4, 6.75, 6.75), (1, 3, 4, 4, 0.25, 0.25)
        ),
        None,
        hits=table(
            HitTable,
            (0, 3, 5, 0.25, 0.25),
            (0, 4, 4, 0.75, 9.75),
            (1, 8, 4, 1.875, 8.625),
            (1, 9, 4, 0.125, 0.375),
        ),
        line_calls=table(LineCallTable, (0, 4, 1, 4, 9.0), (1, 8, 2, 4, 6.75), (1, 9, 3, 4, 0.25)),
    )
    return recording_of([track], Info(sources=(SourceFile(file, digest_of(text), text * held),)))
