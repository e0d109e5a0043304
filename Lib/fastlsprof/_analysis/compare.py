"""Two profiles side by side: the values of each function in both, and their call trees."""

from typing import NamedTuple

from fastlsprof._model.columns import integers
from fastlsprof._model.data import ProfileData
from fastlsprof._model.labels import Label, labels_for
from fastlsprof._model.symbols import Symbol
from fastlsprof._model.tables import ROOT, FunctionTable, TreeTable

from .matching import match


class Values:
    """One function's values in one of the profiles. A metric that was not recorded is 0."""

    def __init__(self, functions: FunctionTable, rows: list[int]) -> None:
        self._functions, self._rows, self.present = functions, rows, bool(rows)
        self.count: int = sum(functions.count[row] for row in rows)
        self.self_time, self.total_time = self.of("self_time"), self.of("total_time")

    def of(self, metric: str) -> float:
        cells = getattr(self._functions, metric)
        return sum(cells[row] for row in self._rows) if cells else 0.0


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
        return self.new.count - self.old.count

    def of(self, metric: str) -> float:
        return difference(self.old.of(metric), self.new.of(metric))


class Side(NamedTuple):
    profile: ProfileData
    ids: dict[int, int]  # for each row of its whole, the index of the function's change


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
            if not now:  # under its file's new name, or the two paths would both be shown in full
                symbol = symbol._replace(file=moved.get(symbol.file, symbol.file))
            elif was and symbol.name == symbol.plain_name:  # the old name may be qualified
                symbol = symbol._replace(name=before.symbol[was[0]].name)
            symbols.append(symbol)
        labels = labels_for(symbols, new.info.folders and new.info.folders + old.info.folders)
        self.changes = [
            Change(symbol, label, Values(before, was), Values(after, now))
            for symbol, label, (was, now) in zip(symbols, labels, pairs, strict=True)
        ]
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
