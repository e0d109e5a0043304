"""What a Recording is made of: columns of figures for each thread, and how they add up.

Recorders and readers produce these, and reports read them. Columns keep a million tree nodes
small and quick. They are shared between recordings, so nothing may change one once it is made.
"""

from array import array
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

BUILTIN_FILE = "~"
SCOPE_FILE = "<scope>"
DUMP_FILE = "<tscprof>"

SECONDS, TICKS = "seconds", "ticks"

NO_TREE = "this profile has no call tree: record one with fastlsprof --tree or Profile(tree=True)"
NO_LINES = "this profile has no lines: record one with fastlsprof --sample or Sampler()"

# In TreeTable.function, in place of an index.
ROOT = -1
TRUNCATED = -2  # all that was called from the parent node after the node budget ran out


class Site(NamedTuple):
    """Which function a row is about."""

    name: str  # qualified, where that is known
    file: str
    line: int
    plain_name: str  # as in pstats
    variant: str = ""  # tells apart functions that have the same label
    layer: str = ""  # this and the next two: of a marked region
    phase: str = ""
    subtract: int = 0

    @property
    def label(self) -> tuple[str, int, str]:
        return self.file, self.line, self.plain_name

    @property
    def identity(self) -> Hashable:
        """Equal for the same function in two threads, processes or files."""
        name = self.plain_name
        if self.file == BUILTIN_FILE:
            name = name.partition(" at 0x")[0]  # the address differs from run to run
        return self.file, self.line, name, self.variant, self.layer, self.phase, self.subtract


TRUNCATED_SITE = Site("<truncated>", BUILTIN_FILE, 0, "<truncated>")


def integers(values: Iterable[int] = ()) -> "array[int]":
    return array("q", values)


def floats(values: Iterable[float] = ()) -> "array[float]":
    return array("d", values)


# In each table the columns that identify a row come first. Those from `calls` on add up.


class FunctionTable(NamedTuple):
    site: Sequence[Site]
    calls: "array[int]"
    primitive_calls: "array[int]"
    self_time: "array[float]"
    total_time: "array[float]"
    invocations: "array[int] | None" = None  # with awaits=True; 0 for all but coroutines
    suspended_time: "array[float] | None" = None
    raw_self_time: "array[float] | None" = None  # with compensate=True: the times as measured
    raw_total_time: "array[float] | None" = None
    self_samples: "array[int] | None" = None  # those that ended here; `calls` has all it was in


class EdgeTable(NamedTuple):
    caller: "array[int]"  # rows of the function table
    callee: "array[int]"
    calls: "array[int]"
    primitive_calls: "array[int]"
    self_time: "array[float]"
    total_time: "array[float]"


class TreeTable(NamedTuple):
    """Row 0 is the root, whose parent is -1. Every other node comes after its parent."""

    parent: "array[int]"
    function: "array[int]"  # a row of the function table, ROOT or TRUNCATED
    calls: "array[int]"
    self_time: "array[float]"
    total_time: "array[float]"


class LineTable(NamedTuple):
    """A sampled tree like the above, with a node for each line of a function."""

    parent: "array[int]"
    function: "array[int]"
    line: "array[int]"
    calls: "array[int]"
    self_time: "array[float]"
    total_time: "array[float]"


class Part(NamedTuple):
    """The figures of one thread, or of several added up."""

    name: str
    functions: FunctionTable
    edges: EdgeTable
    tree: TreeTable | None
    lines: LineTable | None = None


class Info(NamedTuple):
    """What a recording's figures mean, and where they come from."""

    title: str = ""  # such as the command that was run
    notes: tuple[str, ...] = ()  # sentences that every report must show
    clock: str = "wall"  # or "cpu", or "timer" for the user's own
    interval: float = 0.0  # the seconds in a sample; if not 0, `calls` counts samples
    by_line: bool = False  # each line of a function stands as a function of its own
    schema: str = ""  # the name of the built-in schema that its layers follow by default
    marked: bool = False  # the rows are marked regions
    unit: str = SECONDS  # of every time; TICKS where the clock's rate is not known
    estimated: bool = False  # total times and the times of edges were worked out from counts


def no_functions() -> FunctionTable:
    return FunctionTable([], integers(), integers(), floats(), floats())


def no_edges() -> EdgeTable:
    return EdgeTable(integers(), integers(), integers(), integers(), floats(), floats())


def children_of(tree: TreeTable) -> dict[int, list[int]]:
    """Map each node that has children to them, in the order of their first call."""
    children: dict[int, list[int]] = {}
    for node, parent in enumerate(tree.parent):
        if parent in children:
            children[parent].append(node)
        elif node:
            children[parent] = [node]
    return children


def self_samples(tree: TreeTable | LineTable) -> list[int]:
    """For each node of a sampled tree, the samples that ended there."""
    own = tree.calls.tolist()
    for node in range(1, len(own)):
        own[tree.parent[node]] -= tree.calls[node]
    return own


def count_of(part: Part) -> int:
    """All of its calls, or all of its samples."""
    return sum(part.functions.self_samples or part.functions.calls)


def add_parts(name: str, parts: Sequence[Part]) -> Part:
    """Add up parts. The sum has a tree only if each of them has."""
    if len(parts) == 1:
        return parts[0]._replace(name=name)
    functions, places = _add_functions([part.functions for part in parts])
    edges = _add_edges([part.edges for part in parts], places)
    trees = [part.tree for part in parts if part.tree is not None]
    tree = add_trees(trees, places) if trees and len(trees) == len(parts) else None
    by_line = [part.lines for part in parts if part.lines is not None]
    lines = add_trees(by_line, places) if by_line and len(by_line) == len(parts) else None
    return Part(name, functions, edges, tree, lines)


Places = list[list[int]]  # for each table that is added, the row of the sum that each row goes to
Table = TypeVar("Table", FunctionTable, EdgeTable, TreeTable, LineTable)
Tree = TypeVar("Tree", TreeTable, LineTable)


def _add_functions(tables: Sequence[FunctionTable]) -> tuple[FunctionTable, Places]:
    rows: dict[Hashable, int] = {}
    places = [[rows.setdefault(s.identity, len(rows)) for s in table.site] for table in tables]
    sites: dict[int, Site] = {}
    for table, place in zip(tables, places, strict=True):
        for row, site in zip(place, table.site, strict=True):
            if row not in sites or len(site.name) > len(sites[row].name):  # the qualified one
                sites[row] = site
    keyed = no_functions()._replace(site=list(sites.values()))
    return _add_figures(keyed, tables, places), places


def _add_edges(tables: Sequence[EdgeTable], functions: Places) -> EdgeTable:
    rows: dict[tuple[int, int], int] = {}
    places = [
        [
            rows.setdefault((function[caller], function[callee]), len(rows))
            for caller, callee in zip(table.caller, table.callee, strict=True)
        ]
        for table, function in zip(tables, functions, strict=True)
    ]
    keyed = no_edges()._replace(
        caller=integers(key[0] for key in rows), callee=integers(key[1] for key in rows)
    )
    return _add_figures(keyed, tables, places)


def add_trees(tables: Sequence[Tree], functions: Places) -> Tree:
    """Nodes that are alike, and whose parents are, become one: in one table too."""
    fields = tables[0]._fields[: tables[0]._fields.index("calls")]
    rows: dict[tuple[int, ...], int] = {}
    places = []
    for table, function in zip(tables, functions, strict=True):
        place: list[int] = []
        for parent, index, *line in zip(*(getattr(table, field) for field in fields), strict=True):
            key = place[parent] if place else -1, function[index] if index >= 0 else index, *line
            place.append(rows.setdefault(key, len(rows)))
        places.append(place)
    columns: dict[str, Any] = {f: integers(key[i] for key in rows) for i, f in enumerate(fields)}
    return _add_figures(tables[0]._replace(**columns), tables, places)


def _add_figures(keyed: Table, tables: Sequence[Table], places: Places) -> Table:
    """Fill in the figures of `keyed`, whose identifying columns are complete."""
    sums: dict[str, Any] = {}
    for field in keyed._fields[keyed._fields.index("calls") :]:
        columns: list[Any] = [getattr(table, field) for table in tables]
        present = [column for column in (*columns, getattr(keyed, field)) if column is not None]
        if present and field.startswith("raw_"):  # a table without them has nothing but raw times
            columns = [c or getattr(t, field[4:]) for c, t in zip(columns, tables, strict=True)]
        if present:
            total = [0] * len(keyed[0])
            for column, place in zip(columns, places, strict=True):
                for row, value in zip(place, column or (), strict=False):
                    total[row] += value
            sums[field] = array(present[0].typecode, total)
    return keyed._replace(**sums)
