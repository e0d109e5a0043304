"""What must hold of figures from a file, so that no report can crash or loop on them."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from operator import lt
from typing import Any

from .._tables import (
    ROOT,
    SCOPE_FILE,
    SECONDS,
    TICKS,
    TRUNCATED,
    Info,
    LineTable,
    Part,
    Site,
    TreeTable,
    self_samples,
)

MAX_TIME = 1e100  # far beyond any clock, and no sum or product of two such overflows
MIN_INTERVAL = 1e-12


class BadFile(Exception):
    """Its message completes the sentence "cannot load FILE: ..."."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise BadFile(otherwise)


def check_parts(parts: Sequence[Part]) -> None:
    require(len({part.name for part in parts}) == len(parts), "two threads have the same name")
    for part in parts:
        functions, edges = len(part.functions.site), part.edges
        for ends in edges.caller, edges.callee:
            require(_within(ends, 0, functions), "a call refers to a function that is not there")
        pairs = set(zip(edges.caller, edges.callee, strict=True))
        require(len(pairs) == len(edges.caller), "a pair of caller and callee is listed twice")
        for tree in part.tree, part.lines:
            if tree is not None:
                _check_tree(tree, functions)
    for column in _figures(parts):
        if column.typecode == "q":
            require(min(column, default=0) >= 0, "a count is negative")
        else:  # Times can be negative, as a timer can run backwards. NaN fails the comparison.
            require(sum(map(abs, column)) < MAX_TIME, "a time is out of range")


def check_sites(sites: Iterable[Site]) -> None:
    for site in sites:
        require(site.subtract in (0, 1), "a region's subtract field is neither 0 nor 1")
        is_plain = not (site.layer or site.phase or site.subtract)
        require(is_plain or site.file == SCOPE_FILE, "a function has the fields of a region")


def check_unit(parts: Sequence[Part], info: Info) -> None:
    require(info.unit in (SECONDS, TICKS), "its unit is unknown")
    if info.unit == TICKS:
        require(not info.interval and all(p.tree is None for p in parts), "it has a tree in ticks")


def check_samples(parts: Sequence[Part], info: Info) -> None:
    sampled = bool(info.interval)
    require(not sampled or MIN_INTERVAL <= info.interval < MAX_TIME, "its interval is out of range")
    require(sampled or not info.by_line, "it has lines but no interval")
    for part in parts:
        has_samples = part.functions.self_samples is not None
        require(has_samples == sampled, "it has only one of samples and an interval")
        if part.lines is not None:
            require(sampled and part.tree, "it has lines but no interval or no tree")
            require(min(part.lines.line) >= -1, "a line number is negative")
        for tree in part.tree, part.lines:
            if sampled and tree is not None:
                require(min(self_samples(tree)) >= 0, "a node has more samples than its parent")


def sum_of_counts(parts: Iterable[Part]) -> int:
    """No count can exceed this, however the parts are added up."""
    return sum(sum(column) for column in _figures(parts) if column.typecode == "q")


def _figures(parts: Iterable[Part]) -> Iterator["array[Any]"]:
    for part in parts:
        for table in part.functions, part.edges, part.tree, part.lines:
            if table is not None:
                columns = table[table._fields.index("calls") :]
                yield from (column for column in columns if isinstance(column, array))


def _check_tree(tree: TreeTable | LineTable, functions: int) -> None:
    rows = len(tree.parent)
    require(rows and tree.parent[0] == -1 and tree.function[0] == ROOT, "the tree has no root")
    require(
        _within(tree.parent[1:], 0, rows) and all(map(lt, tree.parent, range(rows))),
        "a node does not follow its parent",
    )
    require(
        _within(tree.function, TRUNCATED, functions) and tree.function.count(ROOT) == 1,
        "a node refers to a function that is not there",
    )


def _within(values: Sequence[int], start: int, stop: int) -> bool:
    return not values or (start <= min(values) and max(values) < stop)
