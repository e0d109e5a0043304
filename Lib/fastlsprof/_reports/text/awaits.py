"""The figures that awaits=True adds for coroutines."""

from collections.abc import Sequence

from fastlsprof._model.tables import FunctionTable

from .table import Column
from .units import duration

ORDERS = ("suspended", "invocations")
LEGEND = "Each resume of a coroutine is a call. Suspended time is not in self or total."
NOT_RECORDED = "To sort by {}, record with fastlsprof --awaits or Profile(awaits=True)."


def figures(functions: FunctionTable, order: str) -> Sequence[float] | None:
    return functions.suspended_time if order == "suspended" else functions.invocations


def columns(
    functions: FunctionTable, rows: Sequence[int], order: str, blank_lines: int = 0
) -> list[Column]:
    """The cells of other functions are empty, and without a coroutine there are no columns."""
    invocations, suspended = functions.invocations, functions.suspended_time
    if not (invocations and suspended and (any(invocations) or any(suspended))):
        return []
    counts, times = [""] * (len(rows) + blank_lines), [""] * (len(rows) + blank_lines)
    for line, row in enumerate(rows):
        if invocations[row] or suspended[row]:
            counts[line], times[line] = f"{invocations[row]:,}", duration(suspended[row])
    return [
        Column("invocations", counts, 0 if order == "invocations" else 3),
        Column("suspended", times, 0 if order == "suspended" else 1),
    ]
