"""compensate=True with lines=True: taking the cost of recording out of each line's times.

Lines are counted by function and not by path. So the cost of their events is shared out among the
nodes of the tree, and what a function then loses is shared out among its lines.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from opcode import opmap
from types import CodeType
from typing import TypeVar

from fastlsprof._analysis.overhead import Cost, share_out
from fastlsprof._model.columns import floats
from fastlsprof._model.lines import line_tables
from fastlsprof._model.tables import EdgeTable
from fastlsprof._model.tracks import Track

from .calibration import Costs
from .surcharges import NEAR

Key = TypeVar("Key")


class LineCosts:
    def __init__(
        self,
        raw: Track,
        codes: Sequence[object],
        cost_of: Callable[[int, int], Cost],
        costs: Costs,
    ) -> None:
        self.raw, self.codes, self.cost_of = raw, codes, cost_of
        self.hits, self.line_calls = line_tables(raw)
        self.of_an_event = [
            costs.line + sum(costs.calls["far"]) * (n > NEAR) for n in self.hits.line
        ]
        # A hit may raise several events. One is put down to each call, and the others to loops.
        self.per_call, self.in_loops = [0.0] * len(codes), [0.0] * len(codes)
        for function, events, of_an_event in zip(
            self.hits.function, self.hits.events, self.of_an_event, strict=True
        ):
            calls = max(1, raw.functions.count[function])
            self.per_call[function] += of_an_event * min(events, calls) / calls
            self.in_loops[function] += of_an_event * max(0, events - calls)

    def in_node(self, function: int, calls: int, self_time: float) -> float:
        """A node is taken to have looped in proportion to its time."""
        if function < 0:
            return 0.0
        whole = self.raw.functions.self_time[function]
        looped = self.in_loops[function] * self_time / whole if whole > 0 else 0.0
        return calls * self.per_call[function] + looped

    def taken_from(self, net: Track, edge_costs: EdgeTable) -> Track:
        """Gives a compensated track the lines that go with its functions and edges."""
        hits, line_calls = self.hits, self.line_calls
        calls_from = _rows_by(zip(line_calls.function, line_calls.line, strict=True))
        calls = [calls_from.get(key, []) for key in zip(hits.function, hits.line, strict=True)]
        own, called = self._self_times(net, calls), self._call_times(edge_costs)
        total = []
        for row, function in enumerate(hits.function):
            # Under recursion the parts exceed the total, which counts each moment once.
            before = hits.self_time[row] + sum(line_calls.total_time[call] for call in calls[row])
            after = own[row] + sum(called[call] for call in calls[row])
            time = after * (hits.total_time[row] / before) if before > 0 else 0.0
            total.append(max(own[row], min(time, net.functions.total_time[function])))
            for call in calls[row]:
                called[call] = min(called[call], total[row])
        return net._replace(
            hits=hits.replace(self_time=floats(own), total_time=floats(total)),
            line_calls=line_calls.replace(total_time=floats(called)),
        )

    def _self_times(self, net: Track, calls: Sequence[Sequence[int]]) -> list[float]:
        """The lines of a function give up what the function did. `calls` are rows of line_calls."""
        hits, line_calls = self.hits, self.line_calls
        outside = [
            count * self.cost_of(function, callee).outside
            for function, callee, count in line_calls.rows("function", "callee", "calls")
        ]
        inside, tree = [0.0] * len(self.codes), self.raw.tree
        assert tree is not None
        for parent, function, count in tree.rows("parent", "function", "calls"):
            if function >= 0:
                inside[function] += count * self.cost_of(tree.function[parent], function).inside
        times = list(hits.self_time)
        for function, rows in _rows_by(hits.function).items():
            wanted = [
                hits.events[row] * self.of_an_event[row]
                + sum(outside[call] for call in calls[row])
                + inside[function] * share
                for row, share in zip(rows, self._entry_shares(function, rows), strict=True)
            ]
            taken = self.raw.functions.self_time[function] - net.functions.self_time[function]
            _take(times, rows, taken, wanted)
        return times

    def _entry_shares(self, function: int, rows: Sequence[int]) -> list[float]:
        """The share of a function's calls that began at each line: the first, or a yield's."""
        pauses = _lines_that_yield(self.codes[function])
        entries = [self.hits.count[row] * (self.hits.line[row] in pauses) for row in rows]
        entries[0] += max(1, self.raw.functions.count[function] - sum(entries))
        count = sum(entries)
        return [each / count for each in entries]

    def _call_times(self, edge_costs: EdgeTable) -> list[float]:
        """An edge's cost goes to its lines: each call's own by count, and the rest by time."""
        line_calls = self.line_calls
        costs, measured = _total_times(edge_costs), _total_times(self.raw.edges)
        times = list(line_calls.total_time)
        pairs = zip(line_calls.function, line_calls.callee, strict=True)
        for (caller, callee), rows in _rows_by(pairs).items():
            taken = costs.get((caller, callee), 0.0)
            if whole := measured.get((caller, callee)):  # under recursion, the lines overlap
                taken *= sum(times[row] for row in rows) / whole
            each = self.cost_of(caller, callee).inside + self.per_call[callee]
            _take(times, rows, taken, [line_calls.count[row] * each for row in rows])
        return times


def _total_times(edges: EdgeTable) -> dict[tuple[int, int], float]:
    return {
        (caller, callee): total for caller, callee, total in edges.rows(*edges.KEYS, "total_time")
    }


def _take(times: list[float], rows: Sequence[int], amount: float, wanted: Sequence[float]) -> None:
    parts = share_out(amount, wanted, [times[row] for row in rows])
    for row, part in zip(rows, parts, strict=True):
        times[row] = max(0.0, times[row] - part)


def _rows_by(keys: Iterable[Key]) -> dict[Key, list[int]]:
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return rows


def _lines_that_yield(code: object) -> set[int | None]:
    if not isinstance(code, CodeType):
        return set()
    operations = code.co_code
    return {
        line
        for start, end, line in code.co_lines()
        if opmap["YIELD_VALUE"] in operations[start:end:2]
    }
