"""Two profiles side by side: the values of each function in both, and their call trees."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any, NamedTuple

from fastlsprof._model.columns import add_up, integers
from fastlsprof._model.data import ProfileData
from fastlsprof._model.metrics import Metric
from fastlsprof._model.names import Label, labels_for
from fastlsprof._model.symbols import Symbol
from fastlsprof._model.tables import ROOT, FunctionTable, TreeTable

from .matching import match


class Values(NamedTuple):
    """One function's values in one of the profiles. A function may have several rows, or none."""

    functions: FunctionTable
    rows: list[int]
    calls: int  # or samples
    self_time: float
    total_time: float

    @property
    def present(self) -> bool:
        return bool(self.rows)

    def of(self, metric: Metric) -> float:
        """The value of any metric, which is 0 if the metric was not recorded."""
        cells = getattr(self.functions, metric.name)
        values = [cells[row] for row in self.rows] if cells else []
        return max(values, default=0) if metric.is_maximum else sum(values)


def _values(functions: FunctionTable, groups: list[list[int]]) -> Iterator[Values]:
    """The values of each group of rows."""
    places = integers([0]) * functions.size
    for index, rows in enumerate(groups):
        for row in rows:
            places[row] = index
    columns: list[Any] = [functions.count, functions.self_time, functions.total_time]
    sums = (add_up(cells, places, len(groups)) for cells in columns)
    return map(Values, repeat(functions), groups, *sums)


class Change(NamedTuple):
    symbol: Symbol
    label: Label
    old: Values
    new: Values

    @property
    def time(self) -> float:
        return difference(self.old.self_time, self.new.self_time)

    @property
    def total_time(self) -> float:
        return difference(self.old.total_time, self.new.total_time)

    @property
    def calls(self) -> int:
        return self.new.calls - self.old.calls

    def of(self, metric: Metric) -> float:
        return difference(self.old.of(metric), self.new.of(metric))


class Side(NamedTuple):
    profile: ProfileData
    ids: dict[
        int, int
    ]  # for each row of the profile's function table, the index of the function's change


class Comparison:
    def __init__(self, old: ProfileData, new: ProfileData) -> None:
        if old.info.unit != new.info.unit:
            raise ValueError(
                f"cannot compare {old.info.unit} with {new.info.unit}:"
                " convert the dump first, with fastlsprof report --tick-rate HZ -o FILE"
            )
        self.old, self.new = old, new
        self.exact = not (old.info.sampled or new.info.sampled)
        before, after = old.whole.functions, new.whole.functions
        pairs = match(before.symbol, after.symbol, old.info.folders, new.info.folders)
        moved = {before.symbol[a[0]].file: after.symbol[b[0]].file for a, b in pairs if a and b}
        symbols = []
        for was, now in pairs:
            symbol = after.symbol[now[0]] if now else before.symbol[was[0]]
            if not now:  # Use the file's new name, or both paths would be shown in full.
                symbol = symbol._replace(file=moved.get(symbol.file, symbol.file))
            elif was and symbol.name == symbol.plain_name:  # the old name may be qualified
                symbol = symbol._replace(name=before.symbol[was[0]].name)
            symbols.append(symbol)
        labels = labels_for(symbols, new.info.folders and new.info.folders + old.info.folders)
        olds, news = _values(before, [a for a, _ in pairs]), _values(after, [b for _, b in pairs])
        self.changes = list(map(Change, symbols, labels, olds, news))
        self.sides = (
            Side(old, {row: index for index, (rows, _) in enumerate(pairs) for row in rows}),
            Side(new, {row: index for index, (_, rows) in enumerate(pairs) for row in rows}),
        )


def difference(old: float, new: float) -> float:
    """Sums of the same times in another order differ in their last bits, which is no change."""
    return 0.0 if abs(new - old) <= 1e-12 * abs(old) else new - old


def overlaid_trees(comparison: Comparison) -> tuple[TreeTable, TreeTable] | None:
    """The old and the new call tree, with the same nodes. None if a profile with rows has no tree.

    Their `function` is an index of the comparison's changes, ROOT or TRUNCATED.
    """
    nodes = {(-1, ROOT): 0}
    sides = []
    for profile, ids in comparison.sides:
        tree = profile.whole.tree
        if tree is None and ids:
            return None
        tree = tree or TreeTable.from_rows(
            ("calls", "self_time", "total_time"), [(-1, ROOT, 0, 0, 0)]
        )
        places = integers([0])
        for parent, row in zip(tree.parent[1:], tree.function[1:], strict=True):
            places.append(nodes.setdefault((places[parent], ids.get(row, row)), len(nodes)))
        sides.append((tree, places))
    parents, functions = map(integers, zip(*nodes, strict=True))
    old, new = (
        TreeTable(parent=parents, function=functions, **tree.sums(places, len(nodes)))
        for tree, places in sides
    )
    return old, new
