"""Recording: the one model between all that records or reads a profile and all that shows one."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from ._derive import split_by_line
from ._measures import why_no_tree
from ._tables import (
    SECONDS,
    TRUNCATED,
    TRUNCATED_SITE,
    Info,
    Part,
    Site,
    TreeTable,
    add_parts,
    children_of,
    count_of,
)

if TYPE_CHECKING:
    from _typeshed import StrOrBytesPath

    from ._layers import Layers, SchemaLike

ALL_THREADS = "all threads"


class Edge(NamedTuple):
    """The calls from one function to another. The times are the callee's, in those calls."""

    calls: int
    primitive_calls: int
    self_time: float
    total_time: float


class _ReadOnly:
    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a {type(self).__name__} cannot be changed")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)


class Function(_ReadOnly):
    """One function's figures. Two are equal only if they are the same object."""

    __module__ = "fastlsprof"

    name: str
    file: str
    line: int
    calls: int
    primitive_calls: int
    self_time: float
    total_time: float
    invocations: int | None = None
    suspended_time: float | None = None
    raw_self_time: float | None = None
    raw_total_time: float | None = None
    self_samples: int | None = None
    _callers: dict[Function, Edge]
    _callees: dict[Function, Edge]

    def __init__(self, site: Site, figures: Mapping[str, float]) -> None:
        vars(self).update(
            figures, name=site.name, file=site.file, line=site.line, _callers={}, _callees={}
        )

    @property
    def callers(self) -> Mapping[Function, Edge]:
        return MappingProxyType(self._callers)

    @property
    def callees(self) -> Mapping[Function, Edge]:
        return MappingProxyType(self._callees)

    def __repr__(self) -> str:
        return f"<Function {self.name!r} at {self.file!r}:{self.line}>"


class Node(_ReadOnly):
    """One path of calls. Nodes are made when asked for; those of one path are equal."""

    __module__ = "fastlsprof"

    _recording: Recording
    _tree: TreeTable
    _row: int

    def __init__(self, recording: Recording, tree: TreeTable, row: int) -> None:
        vars(self).update(_recording=recording, _tree=tree, _row=row)

    @property
    def function(self) -> Function | None:
        """None for the root."""
        index = self._tree.function[self._row]
        if index == TRUNCATED:
            return self._recording._truncated
        return self._recording.functions[index] if index >= 0 else None

    @property
    def calls(self) -> int:
        return self._tree.calls[self._row]

    @property
    def self_time(self) -> float:
        return self._tree.self_time[self._row]

    @property
    def total_time(self) -> float:
        return self._tree.total_time[self._row]

    @property
    def children(self) -> tuple[Node, ...]:
        """In the order of their first call."""
        rows = self._recording._children.get(self._row, ())
        return tuple(Node(self._recording, self._tree, row) for row in rows)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and other._tree is self._tree and other._row == self._row

    def __hash__(self) -> int:
        return self._row

    def __repr__(self) -> str:
        return f"<Node {self.function.name!r}>" if self.function else "<Node at the root>"


class Recording(_ReadOnly):
    """A profile that no longer changes. Get one from a recorder's recording(), or from load().

    Reports read `_info`, `_parts` (one for each thread) and `_whole` (their sum).
    """

    __module__ = "fastlsprof"

    name: str
    _parts: tuple[Part, ...]
    _info: Info

    def __init__(self, parts: Iterable[Part], info: Info, name: str = ALL_THREADS) -> None:
        vars(self).update(name=name, _parts=tuple(parts), _info=info)

    @cached_property
    def _whole(self) -> Part:
        return add_parts(self.name, self._parts)

    @cached_property
    def functions(self) -> tuple[Function, ...]:
        columns = {k: v for k, v in self._whole.functions._asdict().items() if v is not None}
        fields = list(columns)[1:]
        functions = tuple(
            Function(site, dict(zip(fields, figures, strict=True)))
            for site, *figures in zip(*columns.values(), strict=True)
        )
        for caller, callee, *figures in zip(*self._whole.edges, strict=True):
            edge = functions[caller]._callees[functions[callee]] = Edge._make(figures)
            functions[callee]._callers[functions[caller]] = edge
        return functions

    @cached_property
    def tree(self) -> Node | None:
        """The root of the call tree, or None if none was recorded."""
        return None if self._whole.tree is None else Node(self, self._whole.tree, 0)

    @cached_property
    def threads(self) -> tuple[Recording, ...]:
        """A Recording for each thread. No two have the same `name`."""
        return tuple(Recording([part], self._info, part.name) for part in self._parts)

    @cached_property
    def lines(self) -> Recording | None:
        """For samples: the same profile, with each line standing as a function of its own."""
        if self._info.by_line:
            return self
        if not self._info.interval or any(part.lines is None for part in self._parts):
            return None
        info = self._info._replace(by_line=True)
        return Recording(map(split_by_line, self._parts), info, self.name)

    @cached_property
    def total_time(self) -> float:
        """The self times of all functions on all threads, added up."""
        return math.fsum(math.fsum(part.functions.self_time) for part in self._parts)

    @cached_property
    def _children(self) -> dict[int, list[int]]:
        return children_of(self._whole.tree) if self._whole.tree else {}

    @cached_property
    def _truncated(self) -> Function:
        tree = self._whole.tree
        assert tree is not None
        rows = [row for row, index in enumerate(tree.function) if index == TRUNCATED]
        calls = sum(tree.calls[row] for row in rows)
        time = math.fsum(tree.total_time[row] for row in rows)
        return Function(TRUNCATED_SITE, Edge(calls, calls, time, time)._asdict())

    def report(
        self,
        view: str = "flat",
        *,
        sort: str | None = None,
        limit: int | None = None,
        lines: bool = False,
        schema: SchemaLike = None,
    ) -> str:
        """Return a view as text: "flat", "graph", "tree" or "layers".

        Samples can be shown by line, and layers by a schema.
        """
        from ._views import render

        return render(self, view, sort=sort, limit=limit, lines=lines, schema=schema)

    def layers(self, schema: SchemaLike = None) -> Layers:
        """Return total and self time for each (layer, phase) of the marked regions.

        schema: a Schema, a mapping of its arguments, or the path of a TOML file.
        """
        from ._layers import account, default_schema, resolve_schema

        rules = default_schema(self._info.schema) if schema is None else resolve_schema(schema)
        if self._whole.tree is None and self._whole.functions.site:
            raise ValueError(why_no_tree(self._info))
        return account(self._whole, rules)

    def save(
        self, path: StrOrBytesPath, format: str | None = None, *, schema: SchemaLike = None
    ) -> None:
        """Write a file, atomically. By default its suffix picks the format.

        A schema is for the layers on the HTML page.
        """
        from ._formats import save

        save(self, path, format, schema)

    def __repr__(self) -> str:
        rows = "scopes" if self._info.marked else "functions"
        return f"<Recording of {self.name!r}: {len(self._whole.functions.site)} {rows}>"


def merge(recordings: Sequence[Recording]) -> Recording:
    """Add up recordings. Threads of the same name become one.

    Raises ValueError for samples together with exact calls, and for ticks with seconds.
    """
    if len({not recording._info.interval for recording in recordings}) > 1:
        raise ValueError("a sampled profile and an exact one cannot be added up")
    units = {recording._info.unit for recording in recordings} or {SECONDS}
    if len(units) > 1:
        raise ValueError("ticks and seconds cannot be added up")
    by_name: dict[str, list[Part]] = {}
    for recording in recordings:
        for part in recording._parts:
            by_name.setdefault(part.name, []).append(part)
    parts = [add_parts(name, same) for name, same in by_name.items()]
    notes = [note for recording in recordings for note in recording._info.notes]
    if len({part.tree is None for same in by_name.values() for part in same}) > 1:
        notes.append("Only some of the merged profiles have a call tree, so their sum has none.")
    tables = (part.functions for same in by_name.values() for part in same)
    if len({table.suspended_time is None for table in tables}) > 1:
        notes.append("Invocations and suspended times cover only some of the merged profiles.")
    clocks = list(dict.fromkeys(recording._info.clock for recording in recordings)) or ["wall"]
    if len(clocks) > 1:
        notes.append(f"The merged profiles were timed by different clocks: {', '.join(clocks)}.")
    intervals = {r._info.interval for r in [r for r in recordings if r._parts] or recordings[:1]}
    interval = max(intervals, default=0.0)
    if len(intervals) > 1:
        notes.append(
            "The merged profiles have different intervals, and the mean is given."
            " Compare times: samples differ in weight."
        )
        time = math.fsum(recording.total_time for recording in recordings)
        interval = max(time / max(sum(map(count_of, parts)), 1), min(intervals))
    by_line = {recording._info.by_line for recording in recordings}
    if len(by_line) > 1:
        notes.append("Some of the merged profiles have rows for lines, and others for functions.")
    info = Info(
        title=next((r._info.title for r in recordings if r._info.title), ""),
        notes=tuple(dict.fromkeys(notes)),
        clock=clocks[0],
        interval=interval,
        by_line=by_line == {True},
        schema=max((recording._info.schema for recording in recordings), default=""),
        marked={recording._info.marked for recording in recordings} == {True},
        unit=units.pop(),
        estimated=any(recording._info.estimated for recording in recordings),
    )
    return Recording(parts, info)
