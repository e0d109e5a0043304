"""Working with call trees, and deriving flat figures from one."""

from array import array
from collections.abc import Mapping, Sequence
from operator import sub
from typing import Any

from .columns import add_up, floats, integers, number, outermost, take, totals
from .sums import combine
from .symbols import Symbol
from .tables import EdgeTable, FunctionTable, LineTable, Track, TreeTable


def children_of(tree: TreeTable) -> dict[int, list[int]]:
    """Map each node that has children to them, in the order of their first call."""
    children: dict[int, list[int]] = {}
    for node, parent in enumerate(tree.parent[1:], 1):
        children.setdefault(parent, []).append(node)
    return children


def self_samples(tree: TreeTable | LineTable) -> "array[int]":
    """For each node of a sampled tree, the samples that ended there."""
    return integers(map(sub, tree.calls, add_up(tree.calls, tree.parent, len(tree.calls))))


def used_symbols(
    symbols: Sequence[Symbol] | Mapping[int, Symbol], keys: Sequence[int]
) -> tuple[list[Symbol], "array[int]"]:
    """The symbols that a column refers to, and that column for a list of those alone."""
    rows: dict[int, int] = {}
    column = integers(rows.setdefault(key, len(rows)) if key >= 0 else key for key in keys)
    return [symbols[key] for key in rows], column


def track_from_tree(
    name: str, symbols: Sequence[Symbol], tree: TreeTable, *, sampled: bool
) -> Track:
    """Add up the nodes by function and by pair.

    Time under recursion counts once. So does a sample, whereas every call counts.
    """

    def figures(keys: "array[int]", size: int) -> list[Any]:
        first = outermost(tree.parent, keys, size)
        sums = (tree.calls, first if sampled else keys), (tree.calls, first)
        times = (tree.self_time, keys), (tree.total_time, first)
        return [add_up(column, places, size) for column, places in (*sums, *times)]

    functions = FunctionTable(list(symbols), *figures(tree.function, len(symbols)))
    if sampled:
        ended = add_up(self_samples(tree), tree.function, len(symbols))
        functions = functions._replace(self_samples=ended)
    callers = take(tree.function, tree.parent)
    pairs, firsts = number(callers, tree.function)
    edges = [node for node in firsts if callers[node] >= 0 and tree.function[node] >= 0]
    rows = [-1] * len(firsts)
    for row, node in enumerate(edges):
        rows[pairs[node]] = row
    ends = take(callers, edges), take(tree.function, edges)
    return Track(name, functions, EdgeTable(*ends, *figures(take(rows, pairs), len(edges))), tree)


def track_from_samples(
    name: str,
    symbols: Sequence[Symbol] | Mapping[int, Symbol],
    stacks: Sequence[Sequence[int]],
    interval: float,
) -> Track | None:
    """None if there are no samples, apart from any at the root.

    *stacks* are the columns parent, function, line, and the samples that ended at each node.
    """
    own = integers([0, *stacks[3][1:]])
    kept = [node for node, samples in enumerate(totals(stacks[0], own)) if samples]
    if not kept:
        return None
    parent, function, line, own = (take(column, kept) for column in (*stacks[:3], own))
    parent = take(dict(zip(kept, range(len(kept)), strict=True)), parent)  # type: ignore[arg-type]
    symbols, function = used_symbols(symbols, function)
    total = totals(parent, own)
    times = (floats(samples * interval for samples in column) for column in (own, total))
    lines = combine(LineTable(parent, function, line, total, *times))
    tree = combine(_without_lines(lines))
    return track_from_tree(name, symbols, tree, sampled=True)._replace(lines=lines)


def split_by_line(track: Track, *, sampled: bool) -> Track:
    """A track in which each line stands as a function of its own.

    Time that is on no line, as in a folded function, goes by the function's first.
    """
    lines = track.lines
    assert lines is not None
    numbers = integers(
        line or (track.functions.symbol[index].line if index >= 0 else 0)
        for index, line in zip(lines.function, lines.line, strict=True)
    )
    places, tree = tree_of_lines(lines._replace(line=numbers))
    symbols = [track.functions.symbol[index]._replace(line=line) for index, line in places]
    return track_from_tree(track.name, symbols, tree, sampled=sampled)


def tree_of_lines(lines: LineTable) -> tuple[list[tuple[int, int]], TreeTable]:
    """Each pair of function and line, and a tree whose `function` is an index into those."""
    rows: dict[tuple[int, int], int] = {}
    function = integers(
        rows.setdefault(key, len(rows)) if key[0] >= 0 else key[0]
        for key in zip(lines.function, lines.line, strict=True)
    )
    return list(rows), _without_lines(lines)._replace(function=function)


def calling_lines(tree: TreeTable, lines: LineTable) -> dict[int, int]:
    """For each node of a tree, the first line of its parent that led to it."""
    nodes = {key: node for node, key in enumerate(zip(tree.parent, tree.function, strict=True))}
    homes, first = [0], dict[int, int]()
    for parent, function in zip(lines.parent[1:], lines.function[1:], strict=True):
        homes.append(node := nodes.get((homes[parent], function), 0))
        first[node] = min(first.get(node, lines.line[parent]), lines.line[parent])
    return first


def _without_lines(lines: LineTable) -> TreeTable:
    return TreeTable(lines.parent, lines.function, lines.calls, lines.self_time, lines.total_time)
