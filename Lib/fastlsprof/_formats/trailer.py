"""All that pstats cannot hold, placed after its table. See docs/internals/native-file.rst."""

from binascii import crc32
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, repeat
from operator import itemgetter

from fastlsprof._model.data import Folder, Info, Note, ProfileData, Source
from fastlsprof._model.symbols import Symbol
from fastlsprof._model.tables import (
    EdgeTable,
    FunctionTable,
    HitTable,
    LineCallTable,
    LineTable,
    SpanTable,
    Track,
    TreeTable,
    tables_of,
)
from fastlsprof._model.types import Any

from .checks import BadFile, check_profile, require
from .columns import FLOAT, INT, TEXT, Reader, Table, Writer

VERSION = 2
MAGIC = b"fastlsprof\r\n"

# The format. A name here is in users' files, and so can never change.
_FIGURES = {"calls": INT, "primitive_calls": INT, "self_time": FLOAT, "total_time": FLOAT}
_NODE = {"parent": INT, "function": INT, "calls": INT, "self_time": FLOAT, "total_time": FLOAT}
COLUMNS = {
    "info": {"kind": TEXT, "title": TEXT, "clock": TEXT, "interval": FLOAT, "by_line": INT}
    | {"schema": TEXT, "unit": TEXT, "started": FLOAT, "duration": FLOAT, "threshold": FLOAT},
    "notes": {"code": TEXT, "text": TEXT},
    "folders": {"path": TEXT, "library": INT},
    "sources": {"file": TEXT, "digest": TEXT, "text": TEXT},
    "symbols": {"name": TEXT, "file": TEXT, "line": INT, "plain_name": TEXT, "variant": TEXT}
    | {"layer": TEXT, "phase": TEXT, "subtract": INT},
    "track": {"name": TEXT},
    "tags": {"key": TEXT, "value": TEXT},
    "functions": {"symbol": INT, **_FIGURES, "invocations": INT, "suspended_time": FLOAT}
    | {"raw_self_time": FLOAT, "raw_total_time": FLOAT, "self_samples": INT}
    | {"longest_call": FLOAT},
    "edges": {"caller": INT, "callee": INT, **_FIGURES},
    "tree": _NODE,
    "lines": {**_NODE, "line": INT},
    "hits": {"function": INT, "line": INT, "calls": INT, "self_time": FLOAT, "total_time": FLOAT},
    "line_calls": {"function": INT, "line": INT, "callee": INT, "calls": INT, "total_time": FLOAT},
    "spans": {"function": INT, "depth": INT, "start": FLOAT, "duration": FLOAT},
}
_OF_THE_INFO = {"notes": Note, "folders": Folder, "sources": Source}
_OF_A_TRACK = {
    "functions": FunctionTable,
    "edges": EdgeTable,
    "tree": TreeTable,
    "lines": LineTable,
    "hits": HitTable,
    "line_calls": LineCallTable,
    "spans": SpanTable,
}
_FOOTER = 8 + 4 + 4 + len(MAGIC)  # where the trailer starts, its version, and the checksum


class TooNew(BadFile):
    """The trailer is intact, but of a version that came after this one."""


def append(pstats: bytes, profile: ProfileData) -> bytes:
    """Return the content of a native file that begins with *pstats*."""
    writer = Writer()

    def write(name: str, fields: Iterable[str], columns: Iterable[Any]) -> None:
        declared = COLUMNS[name]
        pairs = zip(fields, columns, strict=True)
        writer.table(
            name, {f: (declared[f], c) for f, c in pairs if c is not None and f in declared}
        )

    def write_rows(name: str, row: Any, rows: Sequence[Any]) -> None:
        """An optional column with nothing in it is left out."""
        columns = [
            [*map(get, rows)] if field not in row._field_defaults or any(map(get, rows)) else None
            for field, get in zip(row._fields, map(itemgetter, count()), strict=False)
        ]
        write(name, row._fields, columns)

    write("info", Info._fields, (None if value is None else [value] for value in profile.info))
    for name, row in _OF_THE_INFO.items():
        if listed := getattr(profile.info, name):
            write_rows(name, row, listed)
    symbols, rows_of_tracks = _shared_symbols(profile.all_tracks)
    write_rows("symbols", Symbol, symbols)
    for track, rows in zip(profile.all_tracks, rows_of_tracks, strict=True):
        write("track", ["name"], [[track.name]])
        if track.tags:
            write("tags", COLUMNS["tags"], zip(*track.tags, strict=True))
        for name, table in zip(_OF_A_TRACK, tables_of(track), strict=True):
            if table is not None:
                write(name, table._fields, (rows, *table[1:]) if name == "functions" else table)
    chunks = [*writer.chunks, len(pstats).to_bytes(8, "little"), VERSION.to_bytes(4, "little")]
    checksum = 0
    for chunk in chunks:
        checksum = crc32(chunk, checksum)
    return b"".join([pstats, *chunks, checksum.to_bytes(4, "little"), MAGIC])


def _shared_symbols(tracks: Sequence[Track]) -> tuple[Sequence[Symbol], list[Sequence[int]]]:
    """Each symbol once, and for each track the rows of its own among those."""
    each = [track.functions.symbol for track in tracks]
    if len(each) == 1:
        return each[0], [range(len(each[0]))]
    rows: dict[Symbol, int] = {}
    places: list[Sequence[int]] = [[rows.setdefault(s, len(rows)) for s in own] for own in each]
    return list(rows), places


def decode(data: bytes) -> ProfileData:
    """Return the profile in the trailer of a whole file."""
    end, view = len(data) - _FOOTER, memoryview(data)
    require(end > 0 and data.endswith(MAGIC), "its end is missing")
    fields = (0, 8), (8, 12), (12, 16)
    start, version, checksum = (int.from_bytes(view[end:][a:b], "little") for a, b in fields)
    require(crc32(view[start : end + 12]) == checksum, "its checksum is wrong")
    if version > VERSION:
        raise TooNew(
            f"it has format version {version}, and this fastlsprof reads up to {VERSION}: upgrade"
        )
    try:
        profile = _assemble(_tables(view[start:end]))
    except _MALFORMED:
        raise BadFile("its header does not describe its content") from None
    check_profile(profile)
    return profile


def kind_in(damaged: bytes) -> str | None:
    """The kind of profile, if what is left of a trailer still starts by giving it."""
    try:
        return str(next(_tables(memoryview(damaged)))[1]["kind"][0])
    except (BadFile, StopIteration, *_MALFORMED):
        return None


_MALFORMED = TypeError, ValueError, LookupError, AttributeError, OverflowError, RecursionError


def _tables(data: memoryview) -> Iterator[tuple[str, dict[str, Any]]]:
    """Tables and columns that are not declared are passed over."""
    tables: Iterator[Table] = Reader(data).tables()
    if bytes(data[:5]) != b"info ":
        from . import version1

        tables = version1.tables(data)
    for name, columns in tables:
        known = {
            column: found for column, found in columns.items() if column in COLUMNS.get(name, ())
        }
        for column, (kind, _) in known.items():
            require(kind == COLUMNS[name][column], f"the column {column} has the wrong type")
        yield name, {column: values for column, (_, values) in known.items()}


def _rows(row: Any, columns: Mapping[str, Any]) -> list[Any]:
    size = max(map(len, columns.values()))
    complete = [
        columns[f] if f in columns else [row._field_defaults[f]] * size for f in row._fields
    ]
    return list(map(tuple.__new__, repeat(row), zip(*complete, strict=True)))


def _assemble(tables: Iterator[tuple[str, dict[str, Any]]]) -> ProfileData:
    shared: dict[str, Any] = {}
    tracks: list[dict[str, Any]] = []
    for name, columns in tables:
        if name == "track":
            tracks.append({"name": columns["name"][0], "tree": None})
        elif name == "tags":
            tracks[-1]["tags"] = tuple(zip(columns["key"], columns["value"], strict=True))
        elif name in _OF_A_TRACK:
            if name == "functions":
                columns["symbol"] = [shared["symbols"][row] for row in columns["symbol"]]
            tracks[-1][name] = _OF_A_TRACK[name](**columns)
        elif row := {"info": Info, "symbols": Symbol, **_OF_THE_INFO}.get(name):
            shared[name] = _rows(row, columns)
    (info,) = shared["info"]
    listed: Any = {name: tuple(shared.get(name, ())) for name in _OF_THE_INFO}
    info = info._replace(by_line=bool(info.by_line), **listed)
    return ProfileData([Track(**tables) for tables in tracks], info)
