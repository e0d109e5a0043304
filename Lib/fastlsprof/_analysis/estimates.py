"""Total times and the times of edges, for a source that has only self times and counts.

Every call of a function is taken to cost the same. Calls within a cycle have no caller to be
charged to, so their cost is shared among the calls that enter the cycle.
"""

from collections.abc import Iterator, Mapping, Sequence

from fastlsprof._model.symbols import Symbol
from fastlsprof._model.tables import CALLS_AND_TIMES, EdgeTable, FunctionTable


def estimate(
    symbols: Sequence[Symbol],
    counts: Sequence[int],
    self_time: Sequence[float],
    pairs: Mapping[tuple[int, int], int],
) -> tuple[FunctionTable, EdgeTable, int]:
    """Return the tables, and how many functions are in a cycle with others."""
    callees: list[list[int]] = [[] for _ in symbols]
    received = [0] * len(symbols)
    for (caller, callee), count in pairs.items():
        received[callee] += count
        if count:
            callees[caller].append(callee)
    calls = list(map(max, counts, received))  # or the shares could add up to more than the whole

    total = list(self_time)
    per_inner_call, per_entry = [0.0] * len(symbols), [0.0] * len(symbols)
    group_of, in_cycles = [-1] * len(symbols), 0
    inner = [0] * len(symbols)  # the calls that each function got from its own group
    for number, group in enumerate(_groups(callees)):
        in_cycles += len(group) if len(group) > 1 else 0
        for row in group:
            group_of[row] = number
        for row in group:
            for callee in callees[row]:
                if group_of[callee] == number:
                    inner[callee] += pairs[row, callee]
                else:
                    total[row] += pairs[row, callee] * per_entry[callee]
            per_inner_call[row] = _ratio(total[row], calls[row])
        entries = sum(calls[row] - inner[row] for row in group)
        pool = sum(inner[row] * per_inner_call[row] for row in group)
        for row in group:
            per_entry[row] = per_inner_call[row] + _ratio(pool, entries)
            of_others = max(0.0, pool - inner[row] * per_inner_call[row])
            total[row] += of_others * _ratio(calls[row] - inner[row], entries)

    def cost(caller: int, callee: int) -> float:
        return (per_inner_call if group_of[caller] == group_of[callee] else per_entry)[callee]

    outermost = (count - pairs.get((row, row), 0) for row, count in enumerate(calls))
    rows = zip(symbols, calls, outermost, self_time, total, strict=True)
    functions = FunctionTable.from_rows(CALLS_AND_TIMES, rows)
    edges = EdgeTable.from_rows(
        CALLS_AND_TIMES,
        (
            (caller, row, n, n, self_time[row] * _ratio(n, calls[row]), n * cost(caller, row))
            for (caller, row), n in pairs.items()
        ),
    )
    return functions, edges, in_cycles


def _ratio(part: float, whole: int) -> float:
    return part / whole if whole else 0.0


def _groups(callees: Sequence[Sequence[int]]) -> Iterator[list[int]]:
    """The strongly connected components, callees first: Tarjan's method, without recursion."""
    finished = len(callees) + 1
    lowest = [0] * len(callees)  # the lowest place on `pending`, from 1, that each one reaches
    pending: list[int] = []
    path: list[tuple[int, int, Iterator[int]]] = []

    def visit(row: int) -> None:
        pending.append(row)
        lowest[row] = len(pending)
        path.append((row, len(pending), iter(callees[row])))

    for start in range(len(callees)):
        if not lowest[start]:
            visit(start)
        while path:
            row, place, rest = path[-1]
            if (unseen := next((c for c in rest if not lowest[c]), None)) is not None:
                visit(unseen)
                continue
            path.pop()
            lowest[row] = min([place, *(lowest[callee] for callee in callees[row])])
            if lowest[row] == place:
                group = pending[place - 1 :]
                del pending[place - 1 :]
                for member in group:
                    lowest[member] = finished
                yield group
