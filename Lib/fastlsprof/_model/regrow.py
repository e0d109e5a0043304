"""Rebuilding a profile from some of the nodes of its trees: what the transforms share."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple

from .columns import add_up, floats, integers, largest, take, totals
from .data import SAMPLED, Note, ProfileData
from .spans import as_tree, thinned
from .sums import combine
from .symbols import SCOPE_FILE, TRUNCATED_SYMBOL, Symbol
from .tables import TRUNCATED, LineTable, SpanTable, Track, TreeTable, is_side_track
from .trees import self_samples, track_from_tree, used_symbols

NOWHERE = -1
_INEXACT = Note(
    "truncated",
    "The call tree was full, and these figures come from it: calls on later paths are only under"
    " <truncated>. For more nodes, raise max_nodes or --max-nodes.",
)
_FEWER_LINES = Note("lines", "Functions that lost some of their calls here have no lines.")


class Moves(NamedTuple):
    """What becomes of each node of a tree. A node stays if it is its own home."""

    homes: Sequence[int]  # the node that gets its self time, or NOWHERE
    parents: Sequence[int]  # if it stays: the node that it hangs under
    closed: Container[int] = ()  # those that stand for all they called, and so have no lines
    emptied: Container[int] = ()  # those that stay, but without their self time


# Takes the symbols, and a tree in which every node but the root has one.
Rule = Callable[[Sequence[Symbol], TreeTable | LineTable], Moves]


def require_tree(profile: ProfileData, purpose: str) -> None:
    if any(track.tree is None for track in profile.tracks):
        raise ValueError(
            f"{purpose} needs a call tree, and this profile has none:"
            " record it with Profile(tree=True), --tree or --sample"
        )


def regrow(profile: ProfileData, rule: Rule) -> ProfileData:
    """Tracks of which nothing stays are left out."""
    tracks, notes = [], dict.fromkeys(profile.info.notes)
    for old in profile.tracks:
        assert old.tree is not None
        if TRUNCATED in old.tree.function:
            notes = {note: None for note in notes if note.code != _INEXACT.code} | {_INEXACT: None}
        new, lost_lines = _regrow_track(old, rule, profile.info.kind == SAMPLED)
        tracks += [new] if new.functions.symbol else []
        notes |= {_FEWER_LINES: None} if lost_lines else {}
    for side in filter(is_side_track, profile.all_tracks):
        symbols = side.functions.symbol
        if side.spans and symbols[0].file != SCOPE_FILE:  # no rule is about scopes
            rows = {row: row for row in range(len(symbols))}
            side = side._replace(spans=_regrow_spans(side.spans, symbols, rule, rows))
        tracks += [side] if is_side_track(side) else []
    return ProfileData(tracks, profile.info._replace(notes=tuple(notes)), profile.name)


def _regrow_track(old: Track, rule: Rule, sampled: bool) -> tuple[Track, bool]:
    symbols = list(old.functions.symbol)
    symbols += [] if TRUNCATED_SYMBOL in symbols else [TRUNCATED_SYMBOL]
    tree, closed = _regrow_table(old.tree, symbols, rule, sampled)
    kept = list(dict.fromkeys(tree.function[1:]))
    rows = {function: row for row, function in enumerate(kept)}
    used, function = used_symbols(symbols, tree.function)
    new = track_from_tree(old.name, used, tree._replace(function=function), sampled=sampled)
    if old.lines is not None:
        lines, _ = _regrow_table(old.lines, symbols, rule, sampled)
        function = integers(rows.get(index, index) for index in lines.function)
        new = new._replace(lines=lines._replace(function=function))

    # Figures that the tree does not have hold only for a function that has kept all of its calls.
    calls = dict(enumerate(old.functions.calls))
    intact = {f for f in kept if calls.get(f) == new.functions.calls[rows[f]]}
    if old.functions.invocations is not None and old.functions.suspended_time is not None:
        functions = new.functions._replace(
            invocations=integers(old.functions.invocations[f] if f in intact else 0 for f in kept),
            suspended_time=floats(
                old.functions.suspended_time[f] if f in intact else 0 for f in kept
            ),
        )
        new = new._replace(functions=functions)
    spans = old.spans and _regrow_spans(old.spans, symbols, rule, rows)
    if (before := old.functions.longest_call) is not None:
        seen = largest(spans.duration, spans.function, len(kept)) if spans else [0.0] * len(kept)
        longest = floats(before[f] if f in intact else seen[rows[f]] for f in kept)
        new = new._replace(functions=new.functions._replace(longest_call=longest))
    new = new._replace(
        tags=old.tags,
        spans=spans,
        hits=old.hits and _rows_about(old.hits, intact - closed, rows),
        line_calls=old.line_calls and _rows_about(old.line_calls, intact - closed, rows),
    )
    return new, old.hits is not None and bool({*old.hits.function} & ({*kept} - intact - closed))


def _regrow_table(
    table: Any, symbols: Sequence[Symbol], rule: Rule, sampled: bool
) -> tuple[Any, set[int]]:
    """The new tree or tree of lines, and the functions of its closed nodes."""
    truncated = symbols.index(TRUNCATED_SYMBOL)
    function = integers(truncated if index == TRUNCATED else index for index in table.function)
    table = table._replace(function=function)
    homes, parents, closed, emptied = rule(symbols, table)
    size = len(homes)
    places = integers(NOWHERE if node in emptied else home for node, home in enumerate(homes))
    own = add_up(table.self_time, places, size)
    calls = table.calls
    if sampled:
        calls = totals(parents, add_up(self_samples(table), places, size))
    kept = [0, *(n for n in range(1, size) if homes[n] == n and (calls[n] or not sampled))]
    rows = dict(zip(kept, range(size), strict=False))
    parent = integers([-1, *(rows[parents[node]] for node in kept[1:])])
    own = floats(own[node] for node in kept)
    keys = [take(function, kept)]
    if isinstance(table, LineTable):
        keys.append(integers(0 if node in closed else table.line[node] for node in kept))
    new = type(table)(parent, *keys, take(calls, kept), own, totals(parent, own))
    return combine(new), {function[node] for node in kept if node in closed}


def _regrow_spans(
    spans: SpanTable, symbols: Sequence[Symbol], rule: Rule, rows: Mapping[int, int]
) -> SpanTable:
    """Spans are a tree too, as the callers of each are among them. *rows* has the new functions."""
    homes = rule(symbols, as_tree(spans)).homes
    nodes = enumerate(spans.function, 1)
    return thinned(spans, (rows.get(f, NOWHERE) if homes[n] == n else NOWHERE for n, f in nodes))


def _rows_about(table: Any, functions: Container[int], rows: dict[int, int]) -> Any:
    """The part of a table of lines that is about those functions, with their new rows."""
    callees = getattr(table, "callee", table.function)
    kept = [n for n, f in enumerate(table.function) if f in functions and callees[n] in rows]
    columns = []
    for field, old in zip(table._fields, table, strict=True):
        columns.append(column := old[:0])
        column.extend(rows[old[n]] if field in ("function", "callee") else old[n] for n in kept)
    return table._make(columns)
