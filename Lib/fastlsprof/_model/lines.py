"""The figures of single lines, in one shape whether they were counted or sampled."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from .columns import add_up, floats, integers, number, outermost, take
from .sums import combine
from .tables import EdgeTable, FunctionTable, HitTable, LineCallTable, LineTable, Track

_ROUNDING = 1e-9  # of a function's time


def has_lines(track: Track) -> bool:
    return track.hits is not None or track.lines is not None


def files_with_lines(track: Track) -> set[str]:
    table = track.hits or track.lines
    rows = set(table.function) if table else set()
    symbols = (track.functions.symbol[row] for row in rows if row >= 0)
    return {symbol.file for symbol in symbols if symbol.line}


def line_tables(track: Track) -> tuple[HitTable, LineCallTable]:
    """Of a track that has lines. For samples, `calls` counts those."""
    if track.hits is not None and track.line_calls is not None:
        return track.hits, track.line_calls
    lines = track.lines
    assert lines is not None
    places, firsts = number(lines.function, lines.line)
    nodes, figures = _once_per_stack(lines, places, firsts, lines.function)
    self_time = add_up(lines.self_time, places, len(firsts))
    hits = HitTable(
        take(lines.function, nodes),
        take(lines.line, nodes),
        figures[0],
        floats(self_time[places[node]] for node in nodes),
        figures[1],
    )
    callers, sites = take(lines.function, lines.parent), take(lines.line, lines.parent)
    ends = integers(map(min, callers, lines.function))
    nodes, figures = _once_per_stack(lines, *number(callers, sites, lines.function), ends)
    keys = take(callers, nodes), take(sites, nodes), take(lines.function, nodes)
    return hits, LineCallTable(*keys, *figures)


def _once_per_stack(
    lines: LineTable, groups: "array[int]", firsts: "array[int]", functions: "array[int]"
) -> "tuple[list[int], tuple[array[int], array[float]]]":
    """A node of each group whose function is a real one, and the groups' samples and times."""
    outer = outermost(lines.parent, groups, len(firsts))
    calls, time = (
        add_up(lines.calls, outer, len(firsts)),
        add_up(lines.total_time, outer, len(firsts)),
    )
    kept = [group for group, node in enumerate(firsts) if functions[node] >= 0]
    return [firsts[g] for g in kept], (take(calls, kept), floats(time[g] for g in kept))


def split_hits(track: Track) -> Track:
    """A track in which each line that was counted stands as a function of its own.

    A function without lines stays as it is, and is the only kind that a line has an edge to.
    """
    functions = track.functions
    hits, line_calls = line_tables(track)
    in_lines = add_up(hits.self_time, hits.function, len(functions.symbol))
    split = set(hits.function)
    rows = {(f, line): [n, n, own, total] for f, line, n, own, total in zip(*hits, strict=True)}
    for function, (symbol, *figures) in enumerate(zip(*functions[:5], strict=True)):
        rest = functions.self_time[function] - in_lines[function]
        if function not in split:
            rows[function, symbol.line] = figures
        elif abs(rest) > abs(in_lines[function]) * _ROUNDING:  # it goes to the line of the `def`
            first = rows.setdefault((function, symbol.line), [0, 0, 0.0, 0.0])
            first[2:] = first[2] + rest, first[3] + rest
    places = {key: row for row, key in enumerate(rows)}

    def place(function: int) -> int:
        return places[function, functions.symbol[function].line]

    edges = []
    self_share = defaultdict[tuple[int, int], float](float)
    for caller, callee, calls, primitive, own, total in zip(*track.edges, strict=True):
        self_share[caller, callee] = own / total if total else 0.0
        if caller not in split and callee not in split:
            edges.append((place(caller), place(callee), calls, primitive, own, total))
    for caller, line, callee, calls, total in zip(*line_calls, strict=True):
        if callee not in split and (caller, line) in places:
            own = total * self_share[caller, callee]
            edges.append((places[caller, line], place(callee), calls, calls, own, total))
    symbols = [functions.symbol[function]._replace(line=line) for function, line in rows]
    return Track(
        track.name,
        FunctionTable(symbols, *_columns("qqdd", rows.values())),
        combine(EdgeTable(*_columns("qqqqdd", edges))),
        None,
    )


def _columns(types: str, rows: Collection[Sequence[Any]]) -> list[Any]:
    return [array(code, [row[index] for row in rows]) for index, code in enumerate(types)]
