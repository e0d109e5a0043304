"""The tables of figures that a profile has for each track."""

from __future__ import annotations

from array import array
from collections.abc import Sequence

from .columns import floats, integers
from .symbols import Symbol
from .types import Any, NamedTuple

# In TreeTable.function, in place of an index.
ROOT = -1
TRUNCATED = -2  # all that was called from the parent node after the node budget ran out


# In each table the columns that identify a row come first. Those from `calls` on add up.


class FunctionTable(NamedTuple):
    symbol: Sequence[Symbol]
    calls: array[int]
    primitive_calls: array[int]
    self_time: array[float]
    total_time: array[float]
    invocations: array[int] | None = None  # with awaits=True; 0 for all but coroutines
    suspended_time: array[float] | None = None
    raw_self_time: array[float] | None = None  # with compensate=True: the times as measured
    raw_total_time: array[float] | None = None
    self_samples: array[int] | None = None  # those that ended here; `calls` has all it was in
    longest_call: array[float] | None = None  # with a timeline; combines by maximum, not by sum


class EdgeTable(NamedTuple):
    caller: array[int]  # rows of the function table
    callee: array[int]
    calls: array[int]
    primitive_calls: array[int]
    self_time: array[float]
    total_time: array[float]


class TreeTable(NamedTuple):
    """Row 0 is the root, whose parent is -1. Every other node comes after its parent."""

    parent: array[int]
    function: array[int]  # a row of the function table, ROOT or TRUNCATED
    calls: array[int]
    self_time: array[float]
    total_time: array[float]


class LineTable(NamedTuple):
    """A tree like the above, with a node for each line of a function."""

    parent: array[int]
    function: array[int]
    line: array[int]
    calls: array[int]
    self_time: array[float]
    total_time: array[float]


class HitTable(NamedTuple):
    """Each line that ran. Its self time leaves out the calls that have a row of their own."""

    function: array[int]
    line: array[int]
    calls: array[int]  # how often it was hit
    self_time: array[float]
    total_time: array[float]


class LineCallTable(NamedTuple):
    """The calls from one line to one function."""

    function: array[int]
    line: array[int]
    callee: array[int]
    calls: array[int]
    total_time: array[float]


class SpanTable(NamedTuple):
    """The calls that the timeline kept, in order of start, a caller before its callees.

    Each resumption of a generator or coroutine is a span of its own.
    """

    function: array[int]
    depth: array[int]  # how many spans enclose it, so that nesting never depends on rounding
    start: array[float]  # seconds since Info.started, on the wall clock
    duration: array[float]


Tags = tuple[tuple[str, str], ...]  # pairs of key and value, sorted, with no key twice


class Track(NamedTuple):
    """The figures of one thread, task or greenlet, or of several added up.

    A thread has a track for each set of tags that it ran under. Those have the same name.
    """

    name: str
    functions: FunctionTable
    edges: EdgeTable
    tree: TreeTable | None
    lines: LineTable | None = None  # of samples
    hits: HitTable | None = None  # this and the next: with lines=True
    line_calls: LineCallTable | None = None
    spans: SpanTable | None = None  # with a timeline; a sum of several tracks has none
    tags: Tags = ()


def tables_of(track: Track) -> tuple[Any, ...]:
    """From `functions` on, with None for those that it lacks."""
    return track[1:-1]


def is_side_track(track: Track) -> bool:
    """Whether it has spans and no figures: scopes, or calls that are counted on another track."""
    functions = track.functions
    has_spans = track.spans is not None and len(track.spans.function) > 0
    return has_spans and not (any(functions.calls) or any(functions.total_time))


def side_track(name: str, symbols: Sequence[Symbol], spans: SpanTable) -> Track:
    counts, times = integers([0] * len(symbols)), floats([0.0] * len(symbols))
    functions = FunctionTable(symbols, counts, counts, times, times)
    return Track(name, functions, no_edges(), None, spans=spans)


def no_functions() -> FunctionTable:
    return FunctionTable([], integers(), integers(), floats(), floats())


def no_edges() -> EdgeTable:
    return EdgeTable(integers(), integers(), integers(), integers(), floats(), floats())


def no_spans() -> SpanTable:
    return SpanTable(integers(), integers(), floats(), floats())


def count_of(track: Track) -> int:
    """All of its calls, or all of its samples."""
    return sum(track.functions.self_samples or track.functions.calls)
