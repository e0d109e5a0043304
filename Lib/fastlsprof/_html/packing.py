"""From a Recording to the page's data, which data.js reads.

Each column is compressed by itself, so the page unpacks only the thread that it shows.
"""

import base64
import json
import math
import sys
import zlib
from array import array
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from .._derive import split_by_line, tree_of_lines
from .._layer_rows import layer_rows
from .._layers import SchemaLike
from .._measures import ESTIMATE, ESTIMATES, measure_of, program_time, why_no_tree
from .._names import clean, has_source, is_library, region_tag, short_name, short_paths
from .._overhead import OVERHEAD, overhead_row
from .._recording import Recording
from .._tables import (
    BUILTIN_FILE,
    EdgeTable,
    FunctionTable,
    Part,
    Site,
    TreeTable,
    count_of,
)
from .pruning import fair_share, keep_edges, keep_functions, prune_tree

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
LAYER_ROWS = 200


class Limits(NamedTuple):
    functions: int
    edges: int
    nodes: int

    @classmethod
    def shared_by(cls, parts: Sequence[Part], rows: int) -> "Limits":
        return cls(
            fair_share((len(part.functions.site) for part in parts), rows),
            fair_share((len(part.edges.caller) for part in parts), rows),
            fair_share((len(part.tree.parent) for part in parts if part.tree), rows),
        )


class Sites:
    """Numbers the functions that the page mentions, alike on every thread."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._sites: list[Site] = []

    def number(self, site: Site) -> int:
        number = self._numbers.setdefault(site.identity, len(self._sites))
        if number == len(self._sites):
            self._sites.append(site)
        return number

    def pack(self) -> str:
        paths = {site.file for site in self._sites if has_source(site)}
        short = short_paths(paths)
        files = {path: number for number, path in enumerate(sorted(paths))}
        content = {
            "files": [[short[path], clean(path), is_library(path)] for path in files],
            "sites": [
                [short_name(s), files.get(s.file), s.line, *_sourceless(s)] for s in self._sites
            ],
        }
        return _compress(json.dumps(content, separators=(",", ":")).encode())


def _sourceless(site: Site) -> tuple[str, ...]:
    """The kind of a row that has no file, and what stands for its place."""
    if has_source(site):
        return ()
    if site == OVERHEAD:
        return "overhead", "the cost of recording"
    return ("builtin", "built-in") if site.file == BUILTIN_FILE else ("own", region_tag(site))


def pack(recording: Recording, rows: int, schema: SchemaLike = None) -> dict[str, object]:
    sites = Sites()
    parts = [_part(recording._whole, Limits(rows, rows, rows), sites)]
    if len(recording._parts) > 1:
        limits = Limits.shared_by(recording._parts, rows)
        parts += [_part(part, limits, sites) for part in recording._parts]
    threads = recording.threads if len(parts) > 1 else ()
    for packed, shown in zip(parts, (recording, *threads), strict=True):
        room = rows if shown is recording else rows // len(threads)
        packed["layers"] = _layers(shown, schema, min(room, LAYER_ROWS))
    info = recording._info
    measure = measure_of(info)
    columns = COLUMNS
    if info.interval:
        columns = (*COLUMNS[:2], *SAMPLE_COLUMNS)
    elif any(recording._whole.functions.invocations or ()):
        columns = (*COLUMNS[:3], *AWAIT_COLUMNS)
    return {
        "measure": measure._asdict(),
        "notes": [*[ESTIMATES] * info.estimated, *map(clean, info.notes)],
        "unit": info.unit,
        "estimate": ESTIMATE if info.estimated else "",
        "noTree": why_no_tree(info),
        "columns": columns,
        "sites": sites.pack(),
        "parts": parts,
    }


def _layers(recording: Recording, schema: SchemaLike, limit: int) -> dict[str, object] | None:
    sites = recording._whole.functions.site
    if recording._whole.tree is None or not any(site.layer or site.phase for site in sites):
        return None
    rows, faults, overhead = layer_rows(recording, schema)
    return {
        "rows": rows[:limit],
        "overhead": overhead,
        "moreRows": len(rows[limit:]),
        "faults": faults[:limit],
        "moreFaults": len(faults[limit:]),
    }


def _part(part: Part, limits: Limits, sites: Sites) -> dict[str, object]:
    @cache
    def number(row: int) -> int:
        return sites.number(part.functions.site[row]) if row >= 0 else row

    functions, edges = part.functions, part.edges
    function_rows = keep_functions(functions, limits.functions)
    edge_rows = keep_edges(edges, function_rows, limits.edges)
    tree = part.tree and prune_tree(part.tree, limits.nodes, overhead_row(functions.site))
    return {
        "name": clean(part.name),
        "time": _finite(sum(functions.self_time)),
        "programTime": _finite(program_time(functions)),
        "count": count_of(part),
        "sizes": {
            "functions": len(functions.site),
            "overhead": functions.site.count(OVERHEAD),
            "edges": len(edges.caller),
            "nodes": len(part.tree.parent) - 1 if part.tree else 0,
        },
        "functions": {
            "site": _column("i", map(number, function_rows)),
            "pruned_callers": _left_out(edges.callee, edge_rows, function_rows),
            "pruned_callees": _left_out(edges.caller, edge_rows, function_rows),
            **_figures(functions, function_rows),
        },
        "edges": {
            "caller": _column("i", (number(edges.caller[row]) for row in edge_rows)),
            "callee": _column("i", (number(edges.callee[row]) for row in edge_rows)),
            **_figures(edges, edge_rows),
        },
        "lines": _lines(part, function_rows, limits.functions, number),
        "tree": tree
        and {
            "parent": _column("i", iter(tree.parent)),
            "site": _column("i", map(number, tree.function)),
            **_figures(tree, range(len(tree.parent))),
        },
    }


def _finite(time: float) -> float:
    return time if math.isfinite(time) else 0


def _lines(
    part: Part, functions: Iterable[int], limit: int, number: Callable[[int], int]
) -> dict[str, str] | None:
    """The heaviest lines of the functions that are listed."""
    if part.lines is None:
        return None
    places, table = tree_of_lines(part.lines)[0], split_by_line(part).functions
    listed = set(functions)
    rows = [row for row in keep_functions(table, limit) if places[row][0] in listed]
    return {
        "site": _column("i", (number(places[row][0]) for row in rows)),
        "line": _column("d", (places[row][1] for row in rows)),
        **_figures(table, rows),
    }


def _left_out(ends: Sequence[int], edges: Iterable[int], functions: Iterable[int]) -> str:
    """Count, for each function, the edges that end in it and were not kept."""
    every, kept = Counter(ends), Counter(map(ends.__getitem__, edges))
    return _column("i", (every.get(row, 0) - kept.get(row, 0) for row in functions))


def _figures(table: FunctionTable | EdgeTable | TreeTable, rows: Sequence[int]) -> dict[str, str]:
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
