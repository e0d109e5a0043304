"""The orders that functions can be listed in."""

from collections.abc import Sequence
from typing import Any

from fastlsprof._model.data import SAMPLED, ProfileData
from fastlsprof._model.symbols import overhead_row
from fastlsprof._model.tables import FunctionTable

from . import awaits, timeline
from .labels import Label

WORDING = {
    "self": "self time",
    "percent": "self time",
    "total": "total time",
    "calls": "calls",
    "pcalls": "calls that were not recursive",
    "per-call": "time per call",
    "suspended": "suspended time",
    "invocations": "invocations",
    timeline.ORDER: "longest call",
    "name": "name",
    "file": "file",
    "line": "line",
}
HEADINGS = {"samples": "calls", "longest": timeline.ORDER}  # of columns, where they differ

_PSTATS_NAMES = {
    "self": ("time", "tottime"),
    "total": ("cumulative", "cumtime"),
    "calls": ("calls", "ncalls"),
    "pcalls": ("pcalls",),
    "name": ("name", "nfl"),
    "file": ("filename", "module", "stdname"),
    "line": ("line",),
}
_PSTATS_NUMBERS = {"-1": "file", "0": "calls", "1": "self", "2": "total"}


def wording(profile: ProfileData, order: str) -> str:
    if profile.info.kind == SAMPLED and order in ("calls", "pcalls"):
        return "by total samples"
    return f"by {WORDING[order]}"


def obstacle(profile: ProfileData, order: str) -> str:
    """Why a profile cannot be put in an order, if it cannot."""
    if profile.info.kind == SAMPLED and order in ("per-call", *awaits.ORDERS, timeline.ORDER):
        return "Samples cannot be sorted that way, so they are in the default order."
    if order in awaits.ORDERS and awaits.figures(profile.whole.functions, order) is None:
        return awaits.NOT_RECORDED.format(WORDING[order])
    if order == timeline.ORDER and profile.whole.functions.longest_call is None:
        return timeline.NOT_RECORDED
    return ""


def from_pstats(sort: object) -> str | None:
    """The order for one of pstats' keys, which may be abbreviated."""
    key = str(sort)
    orders = [o for o, names in _PSTATS_NAMES.items() if any(n.startswith(key) for n in names)]
    return orders[0] if len(orders) == 1 else _PSTATS_NUMBERS.get(key)


def time_per_call(functions: FunctionTable, row: int) -> float:
    calls = functions.calls[row]
    return functions.total_time[row] / calls if calls else 0.0


def shown_rows(
    functions: FunctionTable, labels: Sequence[Label], order: str, limit: int | None
) -> tuple[list[int], list[int]]:
    """The rows within the limit, followed by any overhead, and the rows that it leaves out."""
    overhead = overhead_row(functions.symbol)
    every = [row for row in _sorted_rows(functions, labels, order) if row != overhead]
    return every[:limit] + ([] if overhead is None else [overhead]), every[limit or len(every) :]


def _sorted_rows(functions: FunctionTable, labels: Sequence[Label], order: str) -> list[int]:
    """Figures go from the largest down, and equal ones by name."""
    rows = sorted(range(len(labels)), key=lambda row: (labels[row].name.casefold(), labels[row]))
    keys: Sequence[Any]
    match order:
        case "name":
            return rows
        case "file":
            keys = [(symbol.file, symbol.line) for symbol in functions.symbol]
        case "line":
            keys = [symbol.line for symbol in functions.symbol]
        case "per-call":
            keys = [time_per_call(functions, row) for row in range(len(rows))]
        case "calls":
            keys = functions.calls
        case "pcalls":
            keys = functions.primitive_calls
        case "total":
            keys = functions.total_time
        case timeline.ORDER:
            keys = functions.longest_call or [0] * len(rows)
        case _ if order in awaits.ORDERS:
            keys = awaits.figures(functions, order) or [0] * len(rows)
        case _:
            keys = functions.self_time
    return sorted(rows, key=keys.__getitem__, reverse=order not in ("file", "line"))
