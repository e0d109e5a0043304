"""Flat figures from a tree, for the sources that keep nothing else."""

from array import array
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, TypeVar

from ._tables import (
    ROOT,
    EdgeTable,
    FunctionTable,
    LineTable,
    Part,
    Site,
    TreeTable,
    add_trees,
    children_of,
    floats,
    integers,
    self_samples,
)


def part_from_tree(name: str, sites: Sequence[Site], tree: TreeTable, *, sampled: bool) -> Part:
    """Add up the nodes by function and by pair.

    Time under recursion counts once. So does a sample, whereas every call counts.
    """
    function = tree.function
    pairs = [(function[above], below) for above, below in zip(tree.parent, function, strict=True)]
    pairs[0] = ROOT, ROOT
    by_function = _add_up(tree, function, sampled)
    by_pair = {k: v for k, v in _add_up(tree, pairs, sampled).items() if min(k) >= 0}
    functions = FunctionTable(
        list(sites), *_columns([by_function.get(i, [0, 0, 0.0, 0.0]) for i in range(len(sites))])
    )
    if sampled:
        ended = integers([0]) * len(sites)
        for row, samples in zip(function, self_samples(tree), strict=True):
            if row >= 0:
                ended[row] += samples
        functions = functions._replace(self_samples=ended)
    edges = EdgeTable(
        integers(caller for caller, _ in by_pair),
        integers(callee for _, callee in by_pair),
        *_columns(list(by_pair.values())),
    )
    return Part(name, functions, edges, tree)


def part_from_lines(name: str, sites: Sequence[Site], lines: LineTable) -> Part:
    """Combine the lines of a sampled tree by function."""
    tree = add_trees([_without_lines(lines)], [list(range(len(sites)))])
    return part_from_tree(name, sites, tree, sampled=True)._replace(lines=lines)


def split_by_line(part: Part) -> Part:
    """A part in which each line that was sampled stands as a function of its own."""
    assert part.lines is not None
    places, tree = tree_of_lines(part.lines)
    sites = [part.functions.site[index]._replace(line=line) for index, line in places]
    return part_from_tree(part.name, sites, tree, sampled=True)


def tree_of_lines(lines: LineTable) -> tuple[list[tuple[int, int]], TreeTable]:
    """Each pair of function and line, and a tree whose `function` is an index into those."""
    rows: dict[tuple[int, int], int] = {}
    function = integers(
        rows.setdefault(key, len(rows)) if key[0] >= 0 else key[0]
        for key in zip(lines.function, lines.line, strict=True)
    )
    return list(rows), _without_lines(lines)._replace(function=function)


def calling_lines(tree: TreeTable, lines: LineTable) -> dict[int, int]:
    """For each node of a sampled tree, the first line of its parent that led to it."""
    nodes = {key: node for node, key in enumerate(zip(tree.parent, tree.function, strict=True))}
    homes, first = [0], dict[int, int]()
    for parent, function in zip(lines.parent[1:], lines.function[1:], strict=True):
        homes.append(node := nodes.get((homes[parent], function), 0))
        first[node] = min(first.get(node, lines.line[parent]), lines.line[parent])
    return first


def _without_lines(lines: LineTable) -> TreeTable:
    return TreeTable(lines.parent, lines.function, lines.calls, lines.self_time, lines.total_time)


Figures = list[Any]  # calls, primitive calls, self time, total time
Key = TypeVar("Key", bound=Hashable)


def _add_up(tree: TreeTable, keys: Sequence[Key], sampled: bool) -> dict[Key, Figures]:
    sums: dict[Key, Figures] = {key: [0, 0, 0.0, 0.0] for key in keys}
    for node, outermost in _visit(tree, keys):
        figures = sums[keys[node]]
        figures[0] += tree.calls[node] if outermost or not sampled else 0
        figures[2] += tree.self_time[node]
        if outermost:
            figures[1] += tree.calls[node]
            figures[3] += tree.total_time[node]
    return sums


def _visit(tree: TreeTable, keys: Sequence[Hashable]) -> Iterator[tuple[int, bool]]:
    """Yield each node, and whether no node above it has the same key."""
    children = children_of(tree)
    above: set[Hashable] = set()
    pending = [0]
    while pending:
        node = pending.pop()
        if node < 0:
            above.remove(keys[~node])
            continue
        outermost = keys[node] not in above
        yield node, outermost
        if node in children:
            if outermost:
                above.add(keys[node])
                pending.append(~node)
            pending += children[node]


def _columns(
    rows: Sequence[Figures],
) -> "tuple[array[int], array[int], array[float], array[float]]":
    calls, primitive, own, total = ([row[column] for row in rows] for column in range(4))
    return integers(calls), integers(primitive), floats(own), floats(total)
