"""From the profiler's rows of integers to a Recording. Modules/profile/snapshot.h lists them."""

from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple

from . import _compensate
from ._calibration import Costs
from ._core import entry_types
from ._identities import SiteNumberer, program_name, thread_name, unique_names
from ._nodes import node_columns, tree_from_columns
from ._recording import Recording
from ._tables import (
    BUILTIN_FILE,
    TRUNCATED,
    EdgeTable,
    FunctionTable,
    Info,
    Part,
    Site,
    TreeTable,
    add_parts,
    floats,
    integers,
)

NONE = -1  # in place of an index
ANONYMOUS = ("<lambda>", "<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>")


class Track(NamedTuple):
    thread_name: str | None
    thread_id: int  # 0 for threads that were folded together
    unit: float
    codes: Sequence[CodeType | str | bytes]
    entries: bytes
    subentries: bytes
    nodes: bytes
    open_calls: bytes


class Snapshot(NamedTuple):
    """The arguments that the C profiler calls this module with."""

    tracks: Sequence[Sequence[Any]]
    max_nodes: int
    clock: str
    awaits: bool
    tree: bool
    costs: Costs | None
    hid_builtins: bool


def recording(*fields: Any) -> Recording:
    snapshot = Snapshot(*fields)
    parts, truncated = _parts(snapshot, SiteMaker())
    notes = []
    if truncated:
        outcome = "later paths are under <truncated>. Flat figures are exact"
        if snapshot.costs is not None:
            outcome = "calls on later paths are counted, but not compensated"
        notes.append(
            f"The call tree outgrew its {snapshot.max_nodes:,} nodes, and {outcome}."
            " For more nodes, raise max_nodes or --max-nodes."
        )
    return Recording(parts, Info(program_name(), tuple(notes), snapshot.clock))


def entries(*fields: Any) -> list[object]:
    """For getstats(), when the figures are to be compensated."""
    sites = SiteMaker()
    whole = add_parts("", _parts(Snapshot(*fields), sites)[0])
    codes = [sites.codes.get(site, site.name) for site in whole.functions.site]
    return _compensate.entries(whole, codes, *entry_types())


def _parts(snapshot: Snapshot, sites: "SiteMaker") -> tuple[list[Part], bool]:
    """Also returns whether a tree outgrew its budget."""
    tracks = [track for track in map(Track._make, snapshot.tracks) if track.codes]
    names = unique_names([thread_name(track.thread_id, track.thread_name) for track in tracks])
    costs = snapshot.costs
    if costs is not None and snapshot.hid_builtins:  # their time would pass for slowed bytecode's
        costs = Costs(costs.calls)
    parts, truncated = [], False
    for name, track in zip(names, tracks, strict=True):
        part = _part(name, track, sites, snapshot.awaits)
        truncated |= part.tree is not None and TRUNCATED in part.tree.function
        if costs is not None:
            part = _compensate.compensate(part, track.codes, costs, snapshot.tree)
        parts.append(part)
    return parts, truncated


class SiteMaker:
    """Gives each code object a site of its own, and the same one on every thread."""

    def __init__(self) -> None:
        self._sites: dict[int, Site] = {}
        self.codes: dict[Site, object] = {}
        self._number = SiteNumberer()

    def __call__(self, code: CodeType | str | bytes, key: int) -> Site:
        if key not in self._sites:
            if isinstance(code, bytes):
                from ._c_functions import code_at

                code = code_at(code)
            self._sites[key] = self._number(_site(code))
            self.codes[self._sites[key]] = code
        return self._sites[key]


def _site(code: CodeType | str) -> Site:
    if isinstance(code, str):
        return Site(code, BUILTIN_FILE, 0, code)
    # What tells look-alikes apart has to hold in another run too, for their files to merge.
    variant = ""
    if code.co_name in ANONYMOUS:
        spans = (position[2:] for position in code.co_positions())
        variant = str(next((start for start, end in spans if end), ""))
    elif code.co_filename == "<string>" and code.co_name != "<module>":
        variant = ",".join(code.co_varnames)  # generated, as a dataclass's methods are
    return Site(code.co_qualname, code.co_filename, code.co_firstlineno, code.co_name, variant)


def _columns(data: bytes, width: int) -> list[Sequence[int]]:
    cells = memoryview(data).cast("q")
    return [cells[column::width] for column in range(width)]


def _rows(data: bytes, width: int) -> Iterator[tuple[int, ...]]:
    return zip(*_columns(data, width), strict=True)


def _part(name: str, track: Track, sites: SiteMaker, awaits: bool) -> Part:
    key, recursive, total, invocations, suspended = map(list, _columns(track.entries, 5))
    edges = {
        (caller, callee): figures  # calls, recursive calls, inline time, total time
        for caller, callee, *figures in _rows(track.subentries, 6)
    }

    # Open calls count as if they ended now.
    open_functions: set[int] = set()
    open_edges: set[tuple[int, int]] = set()
    for caller, callee, _, elapsed, inline, outermost in _rows(track.open_calls, 6):
        if outermost:
            open_functions, open_edges = set(), set()
        edge = edges[caller, callee]
        edge[0] += 1
        edge[2] += inline
        if (caller, callee) in open_edges:
            edge[1] += 1
        else:
            edge[3] += elapsed
        if callee in open_functions:
            recursive[callee] += 1
        else:
            total[callee] += elapsed
        open_functions.add(callee)
        open_edges.add((caller, callee))

    calls, own = [0] * len(key), [0] * len(key)
    for (_, callee), edge in edges.items():
        calls[callee] += edge[0]
        own[callee] += edge[2]
    unit = track.unit
    functions = FunctionTable(
        list(map(sites, track.codes, key)),
        integers(calls),
        integers(every - some for every, some in zip(calls, recursive, strict=True)),
        floats(ticks * unit for ticks in own),
        floats(ticks * unit for ticks in total),
        integers(invocations) if awaits else None,
        floats(ticks * unit for ticks in suspended) if awaits else None,
    )
    edges = {pair: edge for pair, edge in edges.items() if pair[0] != NONE}
    edge_table = EdgeTable(
        integers(pair[0] for pair in edges),
        integers(pair[1] for pair in edges),
        integers(edge[0] for edge in edges.values()),
        integers(edge[0] - edge[1] for edge in edges.values()),
        floats(edge[2] * unit for edge in edges.values()),
        floats(edge[3] * unit for edge in edges.values()),
    )
    return Part(name, functions, edge_table, _tree(track) if track.nodes else None)


def _tree(track: Track) -> TreeTable:
    columns = node_columns(memoryview(track.nodes).cast("q"))
    calls, total, cut_calls, cut_time = columns[2:]
    below = 0
    for _, _, node, elapsed, _, outermost in _rows(track.open_calls, 6):
        below = 0 if outermost else below
        if node != NONE:
            calls[node] += 1
            total[node] += elapsed
        elif below != NONE:
            cut_calls[below] += 1
            cut_time[below] += elapsed
        below = node
    return tree_from_columns(columns, track.unit)
