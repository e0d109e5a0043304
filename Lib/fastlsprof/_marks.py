"""From the scope recorder's bytes to a Recording. Modules/scopes/export.h has their layout."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from ._derive import part_from_tree
from ._identities import OTHER_THREADS, program_name, unique_names
from ._nodes import NODE_WIDTH, node_columns, tree_from_columns
from ._overhead import OVERHEAD, Cost, cost_tree, without
from ._recording import Recording
from ._tables import SCOPE_FILE, TRUNCATED, Info, Part, Site, add_parts, integers

SEPARATE_THREADS = 256
NAMES_IN_A_NOTE = 5
FAULTS = (
    "Left open, and ended with the recording or with their thread",
    "Closed out of order, and ended with the scope around them",
)


class Reading(NamedTuple):
    data: bytes
    unit: float
    starved: bool


class Tally:
    """The sum of any number of readings."""

    def __init__(self) -> None:
        self._threads: dict[int, Part] = {}  # by serial
        self._faults = Counter[str](), Counter[str]()
        self._starved = False

    def copy(self) -> "Tally":
        other = Tally()
        other._threads, other._starved = dict(self._threads), self._starved
        other._faults = self._faults[0].copy(), self._faults[1].copy()
        return other

    def add(self, reading: Reading) -> None:
        self._starved |= reading.starved
        cells = _Cells(reading.data)
        sites = {}
        for _ in range(cells.number()):
            key, subtract, *faults = cells.numbers(4)
            name, layer, phase, _ = cells.text().split("\0")
            sites[key] = Site(name, SCOPE_FILE, 0, name, "", layer, phase, subtract)
            for counter, count in zip(self._faults, faults, strict=True):
                counter.update({name: count} if count else {})
        while cells:
            serial, name = cells.number(), cells.text()
            nodes = cells.numbers(cells.number() * NODE_WIDTH)
            part = _part(name or f"native thread {serial}", nodes, sites, reading.unit)
            if part.tree and len(part.tree.parent) > 1:
                self._add_part(serial, part)

    def _add_part(self, serial: int, part: Part) -> None:
        if serial not in self._threads and len(self._threads) > SEPARATE_THREADS:
            serial = 0
        earlier = [self._threads[serial]] if serial in self._threads else []
        self._threads[serial] = add_parts(part.name if serial else OTHER_THREADS, [*earlier, part])

    def parts(self) -> list[Part]:
        return [self._threads[serial] for serial in sorted(self._threads, key=lambda s: (not s, s))]

    def recording(self, cost: Cost | None, max_nodes: int) -> Recording:
        parts = self.parts()
        names = unique_names([part.name for part in parts])
        parts = [_net(part, name, cost) for part, name in zip(parts, names, strict=True)]
        notes = [
            f"{fault}: {_listed(counter.most_common())}."
            for fault, counter in zip(FAULTS, self._faults, strict=True)
            if counter
        ]
        if any(part.tree and TRUNCATED in part.tree.function for part in parts):
            notes.append(
                f"The scopes outgrew their {max_nodes:,} nodes, and later paths are under"
                " <truncated>. Raise max_nodes, or keep changing values out of scope names."
            )
        if self._starved:
            notes.append("Memory ran out, and some scopes were missed.")
        return Recording(parts, Info(program_name(), tuple(notes), marked=True))


class _Cells:
    def __init__(self, data: bytes) -> None:
        self._cells = memoryview(data).cast("q")

    def __bool__(self) -> bool:
        return len(self._cells) > 0

    def numbers(self, count: int) -> memoryview:
        taken, self._cells = self._cells[:count], self._cells[count:]
        return taken

    def number(self) -> int:
        return self.numbers(1)[0]

    def text(self) -> str:
        size = self.number()
        return self.numbers((size + 7) // 8).tobytes()[:size].decode(errors="backslashreplace")


def _part(name: str, nodes: memoryview, sites: dict[int, Site], unit: float) -> Part:
    columns = node_columns(nodes)
    rows: dict[int, int] = {}
    columns[1][1:] = integers(rows.setdefault(key, len(rows)) for key in columns[1][1:])
    tree = tree_from_columns(columns, unit)
    return part_from_tree(name, [sites[key] for key in rows], tree, sampled=False)


def _net(part: Part, name: str, cost: Cost | None) -> Part:
    if cost is None or part.tree is None:
        return part._replace(name=name)
    sites = part.functions.site
    tree = without(part.tree, cost_tree(part.tree, lambda caller, callee: cost), len(sites))
    return part_from_tree(name, [*sites, OVERHEAD], tree, sampled=False)


def _listed(counts: Iterable[tuple[str, int]]) -> str:
    items = [f"{name!r}" + (f" ({count:,} times)" if count > 1 else "") for name, count in counts]
    rest = len(items) - NAMES_IN_A_NOTE
    return ", ".join(items[:NAMES_IN_A_NOTE]) + (f" and {rest:,} more" if rest > 0 else "")
