"""From a ProfileData to the page's data, which data.js reads.

Each column is compressed by itself, so the page unpacks only the thread that it shows.
"""

import base64
import json
import math
import sys
import zlib
from array import array
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from fastlsprof._model.data import SAMPLED, TICKS, Folder, ProfileData
from fastlsprof._model.layers.schema import SchemaLike
from fastlsprof._model.lines import has_lines, line_tables
from fastlsprof._model.selection import is_generated, is_library
from fastlsprof._model.symbols import (
    BUILTIN_FILE,
    GARBAGE_COLLECTION,
    OVERHEAD,
    Symbol,
    overhead_row,
)
from fastlsprof._model.tables import (
    EdgeTable,
    FunctionTable,
    HitTable,
    LineCallTable,
    Track,
    TreeTable,
    count_of,
)
from fastlsprof._model.tags import each_tag
from fastlsprof._reports.layer_rows import layer_rows
from fastlsprof._reports.measures import ESTIMATE, ESTIMATES, measure_of, program_time, why_no_tree
from fastlsprof._reports.names import clean, has_source, region_tag, short_name, short_paths
from fastlsprof._reports.sources import Sources, is_own

from .pruning import fair_share, heaviest, keep_edges, keep_functions, prune_tree
from .timeline import timeline_of

# The flat table. `field` names a column of the function table, and `per` one to divide it by.
# A cell is empty where the column that `only` names is zero.
COLUMNS: tuple[dict[str, str], ...] = (
    {"label": "Self", "field": "self_time", "kind": "share"},
    {"label": "Total", "field": "total_time", "kind": "share"},
    {"label": "Calls", "field": "calls", "kind": "count", "outermost": "primitive_calls"},
    {"label": "Self/call", "field": "self_time", "kind": "time", "per": "calls"},
    {"label": "Total/call", "field": "total_time", "kind": "time", "per": "primitive_calls"},
)
# With coroutines these replace the times per call, which are only times per resume.
AWAIT_COLUMNS = (
    {"label": "Invocations", "field": "invocations", "kind": "count", "only": "invocations"},
    {"label": "Suspended", "field": "suspended_time", "kind": "wait", "only": "invocations"},
)
SAMPLE_COLUMNS = (
    {"label": "Self samples", "field": "self_samples", "kind": "count"},
    {"label": "Total samples", "field": "calls", "kind": "count"},
)
LONGEST_COLUMN = {
    "label": "Longest call",
    "field": "longest_call",
    "kind": "longest",
    "only": "longest_call",
}
CALLS_PER_ROW = 4  # on the timeline
LAYER_ROWS = 200
MAX_TAGS = 200
ROWS_PER_CHOICE = 20  # A thread or tag in a menu takes as much room, however little it holds.
FEWEST_CHOICES = 8
SOURCE_PER_ROW = 100  # characters


class Limits(NamedTuple):
    functions: int
    edges: int
    nodes: int
    lines: int


class Symbols:
    """Numbers the functions that the page mentions, alike on every thread."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._symbols: list[Symbol] = []

    def number(self, symbol: Symbol) -> int:
        number = self._numbers.setdefault(symbol.identity, len(self._symbols))
        if number == len(self._symbols):
            self._symbols.append(symbol)
        return number

    def pack(self, folders: Sequence[Folder], sources: Mapping[str, object]) -> str:
        paths = {symbol.file for symbol in self._symbols if has_source(symbol)}
        short = short_paths(paths, folders)
        files = {path: number for number, path in enumerate(sorted(paths))}
        content = {
            "files": [
                [
                    short[path],
                    clean(path),
                    is_library(path, folders),
                    is_generated(path),
                    sources.get(path),
                ]
                for path in files
            ],
            "symbols": [
                [short_name(s, folders), files.get(s.file), s.line, *_sourceless(s)]
                for s in self._symbols
            ],
        }
        return _compress(json.dumps(content, separators=(",", ":")).encode())


def _sourceless(symbol: Symbol) -> tuple[str, ...]:
    """The kind of a row that has no file, and what stands for its place."""
    if has_source(symbol):
        return ()
    if symbol == OVERHEAD:
        return "overhead", "the cost of recording"
    if symbol == GARBAGE_COLLECTION:
        return "other", ""
    return ("builtin", "built-in") if symbol.file == BUILTIN_FILE else ("own", region_tag(symbol))


def pack(profile: ProfileData, rows: int, schema: SchemaLike = None) -> dict[str, object]:
    symbols = Symbols()
    choices = max(rows // ROWS_PER_CHOICE, FEWEST_CHOICES)
    every = profile.each_track if len(profile.each_track) > 1 else ()
    busiest = heaviest(range(len(every)), [thread.total_time for thread in every], choices)
    threads = [every[number] for number in sorted(busiest)]
    tags = list(each_tag(profile).values())
    menu = sorted(tags[: min(choices, MAX_TAGS)], key=lambda part: part.name)
    whole = _parts([profile], rows, symbols, schema)
    parts = _parts([*threads, *menu], rows, symbols, schema)
    timeline = _timeline(profile, rows * CALLS_PER_ROW, symbols)
    info = profile.info
    measure = measure_of(info)
    sources = _sources(profile, rows * SOURCE_PER_ROW)
    columns = COLUMNS
    if info.kind == SAMPLED:
        columns = (*COLUMNS[:2], *SAMPLE_COLUMNS)
    elif any(profile.whole.functions.invocations or ()):
        columns = (*COLUMNS[:3], *AWAIT_COLUMNS)
    if any(profile.whole.functions.longest_call or ()):
        columns = (*columns, LONGEST_COLUMN)
    return {
        "measure": measure._asdict(),
        "notes": [*[ESTIMATES] * (info.kind == TICKS), *(clean(note.text) for note in info.notes)],
        "unit": info.unit,
        "estimate": ESTIMATE if info.kind == TICKS else "",
        "noTree": why_no_tree(info),
        "columns": columns,
        "timeline": timeline,
        "symbols": symbols.pack(info.folders, sources),
        "hasSource": bool(sources),
        "tracks": whole + parts[: len(threads)],
        "tags": parts[len(threads) :],
        "moreThreads": len(every) - len(threads),
        "moreTags": len(tags) - len(menu),
    }


def _parts(
    parts: Sequence[ProfileData], rows: int, symbols: Symbols, schema: SchemaLike
) -> list[dict[str, object]]:
    """They share the rows."""
    tracks = [part.whole for part in parts]
    limits = Limits(
        fair_share((len(track.functions.symbol) for track in tracks), rows),
        fair_share((len(track.edges.caller) for track in tracks), rows),
        fair_share((len(track.tree.parent) for track in tracks if track.tree), rows),
        fair_share(map(_most_lines, tracks), rows),
    )
    return [
        _track(part.whole, limits, symbols)
        | {"layers": _layers(part, schema, min(rows // len(parts), LAYER_ROWS))}
        for part in parts
    ]


def _timeline(profile: ProfileData, limit: int, symbols: Symbols) -> dict[str, object] | None:
    if (timeline := timeline_of(profile, limit, symbols.number)) is None:
        return None
    calls = {name: _column(cells.typecode, cells) for name, cells in timeline.calls.items()}
    return timeline._asdict() | {"calls": calls}


def _most_lines(track: Track) -> int:
    tables = track.lines, track.hits, track.line_calls
    return max((len(table.line) for table in tables if table), default=0)


def _layers(profile: ProfileData, schema: SchemaLike, limit: int) -> dict[str, object] | None:
    symbols = profile.whole.functions.symbol
    if profile.whole.tree is None or not any(symbol.layer or symbol.phase for symbol in symbols):
        return None
    rows, faults, overhead = layer_rows(profile, schema)
    return {
        "rows": rows[:limit],
        "overhead": overhead,
        "moreRows": len(rows[limit:]),
        "faults": faults[:limit],
        "moreFaults": len(faults[limit:]),
    }


def _track(track: Track, limits: Limits, symbols: Symbols) -> dict[str, object]:
    @cache
    def number(row: int) -> int:
        return symbols.number(track.functions.symbol[row]) if row >= 0 else row

    functions, edges = track.functions, track.edges
    function_rows = keep_functions(functions, limits.functions)
    edge_rows = keep_edges(edges, function_rows, limits.edges)
    tree = track.tree and prune_tree(track.tree, limits.nodes, overhead_row(functions.symbol))
    return {
        "name": clean(track.name),
        "time": _finite(sum(functions.self_time)),
        "programTime": _finite(program_time(functions)),
        "count": count_of(track),
        "sizes": {
            "functions": len(functions.symbol),
            "overhead": functions.symbol.count(OVERHEAD),
            "edges": len(edges.caller),
            "nodes": len(track.tree.parent) - 1 if track.tree else 0,
        },
        "functions": {
            "symbol": _column("i", map(number, function_rows)),
            "pruned_callers": _left_out(edges.callee, edge_rows, function_rows),
            "pruned_callees": _left_out(edges.caller, edge_rows, function_rows),
            **_figures(functions, function_rows),
        },
        "edges": {
            "caller": _column("i", (number(edges.caller[row]) for row in edge_rows)),
            "callee": _column("i", (number(edges.callee[row]) for row in edge_rows)),
            **_figures(edges, edge_rows),
        },
        **_lines(track, function_rows, limits.lines, number),
        "tree": tree
        and {
            "parent": _column("i", iter(tree.parent)),
            "symbol": _column("i", map(number, tree.function)),
            **_figures(tree, range(len(tree.parent))),
        },
    }


def _finite(time: float) -> float:
    return time if math.isfinite(time) else 0


def _lines(
    track: Track, functions: Iterable[int], limit: int, number: Callable[[int], int]
) -> dict[str, dict[str, str]]:
    """The heaviest lines of the functions that are listed, and the heaviest calls from lines."""
    if not has_lines(track):
        return {}
    listed = set(functions)

    def packed(table: HitTable | LineCallTable, **ends: Sequence[int]) -> dict[str, str]:
        every = (
            row
            for row, keys in enumerate(zip(*ends.values(), strict=True))
            if listed.issuperset(keys)
        )
        rows = heaviest(every, table.total_time, limit)
        return {
            **{
                name: _column("i", (number(end[row]) for row in rows)) for name, end in ends.items()
            },
            "line": _column("d", (table.line[row] for row in rows)),
            **_figures(table, rows),
        }

    hits, calls = line_tables(track)
    return {
        "lines": packed(hits, symbol=hits.function),
        "lineCalls": packed(calls, symbol=calls.function, callee=calls.callee),
    }


def _sources(profile: ProfileData, room: int) -> dict[str, dict[str, object]]:
    """For each own file that the profile lists, its lines or why not. The heaviest get the room."""
    functions, info = profile.whole.functions, profile.info
    listed = {source.file for source in info.sources}
    sources, found = Sources(info), dict[str, dict[str, object]]()
    for row in heaviest(
        range(len(functions.symbol) if listed else 0), functions.total_time, sys.maxsize
    ):
        symbol = functions.symbol[row]
        if symbol.file in listed and symbol.file not in found and is_own(symbol, info):
            text = sources.text_of(symbol.file)
            if (size := sum(map(len, text.lines)) + len(text.lines)) > room:
                found[symbol.file] = {"problem": "the file was left out to keep this page small"}
            elif text.problem:
                found[symbol.file] = {"problem": text.problem}
            else:
                room -= size
                found[symbol.file] = {"lines": [text.line(n + 1) for n in range(len(text.lines))]}
    return found


def _left_out(ends: Sequence[int], edges: Iterable[int], functions: Iterable[int]) -> str:
    """Count, for each function, the edges that end in it and were not kept."""
    every, kept = Counter(ends), Counter(map(ends.__getitem__, edges))
    return _column("i", (every.get(row, 0) - kept.get(row, 0) for row in functions))


def _figures(
    table: FunctionTable | EdgeTable | TreeTable | HitTable | LineCallTable, rows: Sequence[int]
) -> dict[str, str]:
    """Counts stay exact. Times keep seven digits, of which the page shows three."""
    columns = {}
    for field in table._fields[table._fields.index("calls") :]:
        if (values := getattr(table, field)) is not None:
            typecode = "f" if values.typecode == "d" else "d"
            columns[field] = _column(typecode, map(values.__getitem__, rows))
    return columns


def _column(typecode: str, values: Iterable[float]) -> str:
    cells = array(typecode, values)
    if sys.byteorder == "big":
        cells.byteswap()
    return typecode + _compress(cells.tobytes())


def _compress(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 1)).decode()
