"""Adding up tracks and tables."""

from __future__ import annotations

from array import array
from collections.abc import Hashable, Sequence

from .columns import add_up, integers, largest, number, take
from .symbols import Symbol
from .tables import FunctionTable, Track, no_edges, no_functions, tables_of
from .types import Any

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    from .tables import EdgeTable, HitTable, LineCallTable, LineTable, TreeTable

    Table = TypeVar("Table", EdgeTable, TreeTable, LineTable, HitTable, LineCallTable)
    Places = list[array[int]]  # for each track, the row of the sum that each function goes to


def add_tracks(name: str, tracks: Sequence[Track]) -> Track:
    """The sum has a tree, or lines, only if each of them has. So it is with each tag.

    A sum of several has no spans: theirs may overlap, and so make no one nesting.
    """
    if len(tracks) == 1:
        return tracks[0]._replace(name=name)
    if not tracks:
        return Track(name, no_functions(), no_edges(), None)
    return _sum(name, tracks)


def with_one_row_each(track: Track) -> Track:
    """Add up the rows that have the very same symbol."""
    symbols = track.functions.symbol
    return track if len(set(map(id, symbols))) == len(symbols) else _sum(track.name, [track])


def _sum(name: str, tracks: Sequence[Track]) -> Track:
    functions, places = _add_functions([track.functions for track in tracks])
    others: Any = zip(*(tables_of(track)[1:-1] for track in tracks), strict=True)
    edges, *rest = (_add(each, places) if all(each) else None for each in others)
    tags = tuple(tag for tag in tracks[0].tags if all(tag in track.tags for track in tracks))
    spans = tracks[0].spans if len(tracks) == 1 else None
    spans = spans and spans._replace(function=take(places[0], spans.function))
    return Track._make((name, functions, edges or no_edges(), *rest, spans, tags))


def combine(table: Table) -> Table:
    """Rows that are about the same thing become one. So do nodes whose parents are alike."""
    split, nested = table._fields.index("calls"), "parent" in table._fields
    columns: Any = table
    places, firsts = number(*columns[:split], nested=nested)
    keys: list[Any] = [take(column, firsts) for column in columns[:split]]
    if nested:
        keys[0] = take(places, keys[0])
    figures = [add_up(column, places, len(firsts)) for column in columns[split:]]
    return type(table)(*keys, *figures)


def _add(tables: Sequence[Any], functions: Places) -> Any:
    joined: list[Any] = [column[:0] for column in tables[0]]
    for table, places in zip(tables, functions, strict=True):
        nodes = range(len(joined[0]), len(joined[0]) + len(table[0]))
        moves = {"parent": nodes, "function": places, "caller": places, "callee": places}
        for field, column, whole in zip(table._fields, table, joined, strict=True):
            whole.extend(take(moves[field], column) if field in moves else column)
    return combine(tables[0]._make(joined))


def _add_functions(tables: Sequence[FunctionTable]) -> tuple[FunctionTable, Places]:
    rows: dict[Hashable, int] = {}
    symbols: dict[int, Symbol] = {}
    places = [integers(rows.setdefault(s.identity, len(rows)) for s in t.symbol) for t in tables]
    for table, place in zip(tables, places, strict=True):
        for row, symbol in zip(place, table.symbol, strict=True):
            if row not in symbols or len(symbol.name) > len(symbols[row].name):  # the qualified one
                symbols[row] = symbol
    sums = {}
    for field in FunctionTable._fields[1:]:
        if present := [c for table in tables if (c := getattr(table, field)) is not None]:
            joined, targets = present[0][:0], integers()
            for table, place in zip(tables, places, strict=True):
                # A table that was not compensated has nothing but raw times.
                if column := getattr(table, field) or getattr(table, field.removeprefix("raw_")):
                    joined += column
                    targets += place
            combined: Any = largest if field == "longest_call" else add_up
            sums[field] = combined(joined, targets, len(rows))
    return FunctionTable(list(symbols.values()), **sums), places
