"""Two profiles side by side: the figures of each function in both."""

from typing import NamedTuple

from fastlsprof._model.data import SAMPLED, ProfileData
from fastlsprof._model.symbols import Symbol
from fastlsprof._model.tables import FunctionTable

from .labels import Label, labels_for
from .matching import match


class Figures(NamedTuple):
    present: bool
    calls: int
    self_time: float
    total_time: float
    suspended_time: float


class Change(NamedTuple):
    symbol: Symbol
    label: Label
    old: Figures
    new: Figures

    @property
    def time(self) -> float:
        return difference(self.old.self_time, self.new.self_time)

    @property
    def total_time(self) -> float:
        return difference(self.old.total_time, self.new.total_time)

    @property
    def suspended_time(self) -> float:
        return difference(self.old.suspended_time, self.new.suspended_time)

    @property
    def calls(self) -> int:
        return self.new.calls - self.old.calls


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
        self.exact = SAMPLED not in (old.info.kind, new.info.kind)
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
            Change(symbol, label, _figures(before, was), _figures(after, now))
            for symbol, label, (was, now) in zip(symbols, labels, pairs, strict=True)
        ]
        self.sides = (
            Side(old, {row: index for index, (rows, _) in enumerate(pairs) for row in rows}),
            Side(new, {row: index for index, (_, rows) in enumerate(pairs) for row in rows}),
        )


def difference(old: float, new: float) -> float:
    """Sums of the same times in another order differ in their last bits, which is no change."""
    return 0.0 if abs(new - old) <= 1e-12 * abs(old) else new - old


def _figures(functions: FunctionTable, rows: list[int]) -> Figures:
    return Figures(
        bool(rows),
        sum(functions.calls[row] for row in rows),
        sum(functions.self_time[row] for row in rows),
        sum(functions.total_time[row] for row in rows),
        sum(functions.suspended_time[row] for row in rows) if functions.suspended_time else 0.0,
    )
