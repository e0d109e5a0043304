"""Following a growth up through the callers, to the nearest own code."""

from collections import Counter, defaultdict
from functools import cached_property
from typing import NamedTuple

from fastlsprof._model.fold import is_python
from fastlsprof._model.lines import has_lines, line_tables
from fastlsprof._model.selection import is_generated
from fastlsprof._model.symbols import SCOPE_FILE
from fastlsprof._reports.text.changes import Comparison, difference

from .paths import Paths, paths_of

CALLS, TIME = "calls", "time"
_NEGLIGIBLE = 1e-6  # of a growth
_MOST_STEPS = 300  # up the edges, which may lead in circles

# A function is an index of the comparison's changes. A chain leads from a caller downward.
Chain = tuple[int, ...]
Weights = dict[int, float]


class Cause(NamedTuple):
    growth: float
    chain: Chain  # begins with own code, or with the outermost caller if there is none
    line: int | None  # of the first function, where the profile knows which one makes the call
    estimated: bool


class Tracer:
    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison

    def causes(self, measure: str, function: int | None) -> list[Cause]:
        """Where the growth of a function, or of the whole profile, comes from."""
        if self._paths:
            found = self._by_paths(self._paths, measure, function)
        else:
            found = self._by_edges(measure, function)
        grown = [chain for chain in found if found[chain] > (0.5 if measure == CALLS else 0)]
        estimated = not self._paths and (function is None or len(grown) > 1)
        return [
            Cause(found[chain], chain, self._line(measure, chain), estimated)
            for chain in sorted(grown, key=lambda chain: -found[chain])
        ]

    @cached_property
    def _paths(self) -> Paths | None:
        return paths_of(self._comparison)

    @cached_property
    def _own(self) -> set[int]:
        return {
            index
            for index, (symbol, label, *_) in enumerate(self._comparison.changes)
            if symbol.file == SCOPE_FILE
            or (label.own and is_python(symbol) and not is_generated(symbol.file))
        }

    def _by_paths(self, paths: Paths, measure: str, target: int | None) -> dict[Chain, float]:
        """Add up the growth of the nodes by the call with which own code led to them."""
        by_self = measure == TIME and target is None
        times = paths.self_time if by_self else paths.total_time
        figures = paths.calls if measure == CALLS else times
        functions, parents = paths.function, paths.parent
        entries = [0]  # for each node, the one at or above it that the nearest own code called
        inside = [False]  # whether the target is above it
        sums = defaultdict[Chain, float](float)
        largest: dict[Chain, tuple[float, int]] = {}
        for node in range(1, len(parents)):
            parent, function = parents[node], functions[node]
            entered = parents[parent] <= 0 or functions[parent] in self._own
            entries.append(entry := node if entered else entries[parent])
            inside.append(inside[parent] or functions[parent] == target)
            if target not in (None, function) or (measure == TIME and inside[node]):
                continue
            call = functions[parents[entry]], functions[entry]
            if by_self and function in self._own:
                call = function, -1
            key = tuple(each for each in call if each >= 0)
            sums[key] += (growth := difference(*figures[node]))
            largest[key] = max(largest.get(key, (growth, node)), (growth, node))

        def chain(key: Chain) -> Chain:
            node, below = largest[key][1], []
            while target is not None and node != entries[node]:
                below.append(functions[node])
                node = parents[node]
            return *key, *reversed(below)

        return {chain(key): growth for key, growth in sums.items() if key}

    def _by_edges(self, measure: str, target: int | None) -> dict[Chain, float]:
        """Pass each function's growth to its callers, by how much their calls of it grew."""
        changes, callers = self._comparison.changes, self._callers(measure)
        if target is not None:
            change = changes[target]
            rising = {target: change.calls if measure == CALLS else change.total_time}
        else:
            rising = {i: c.calls if measure == CALLS else c.time for i, c in enumerate(changes)}
        least = _NEGLIGIBLE * sum(growth for growth in rising.values() if growth > 0)
        sums = defaultdict[Chain, float](float)
        if measure == TIME and target is None:
            sums.update({(function,): rising.pop(function) for function in self._own})
        came_from: dict[int, int] = {}
        for _ in range(_MOST_STEPS):
            risen = defaultdict[int, float](float)
            for function, growth in sorted(rising.items(), key=lambda item: -item[1]):
                if growth <= least:
                    break
                if function not in callers:
                    sums[function,] += growth
                for caller, share in callers.get(function, {}).items():
                    if caller in self._own or caller not in callers:
                        sums[caller, function] += growth * share
                    else:
                        risen[caller] += growth * share
                        came_from.setdefault(caller, function)
            rising = risen

        def chain(key: Chain) -> Chain:
            while target is not None and key[-1] != target:
                key += (came_from[key[-1]],)
            return key

        return {chain(key): growth for key, growth in sums.items()}

    def _callers(self, measure: str) -> dict[int, Weights]:
        """The share of each function's callers in its growth, or if none has any, in its calls."""
        growths = defaultdict[int, Weights](lambda: defaultdict(float))
        calls = defaultdict[int, Weights](lambda: defaultdict(float))
        for profile, sign, ids in self._comparison.sides:
            for caller, callee, count, _, _, time in zip(*profile.whole.edges, strict=True):
                if ids[caller] != ids[callee]:
                    growths[ids[callee]][ids[caller]] += sign * (
                        count if measure == CALLS else time
                    )
                    calls[ids[callee]][ids[caller]] += count * (sign > 0)
        shares = {f: _shares(growths[f]) or _shares(calls[f]) for f in growths}
        return {function: each for function, each in shares.items() if each}

    def _line(self, measure: str, chain: Chain) -> int | None:
        """Lines move, so one counts as unchanged if the old profile has any with its figure."""
        old, new = (lines.get(chain[:2], {}) for lines in self._lines)
        column = 0 if measure == CALLS else 1
        unchanged = Counter(figures[column] for figures in old.values())
        grown = []
        for line, figures in sorted(new.items()):
            unchanged[figures[column]] -= 1
            grown.append((unchanged[figures[column]] < 0, figures[column], line))
        return max(grown)[2] if grown else None

    @cached_property
    def _lines(self) -> list[dict[Chain, dict[int, tuple[int, float]]]]:
        """For each side, the calls and time of each line with which a caller calls a callee."""
        sides = []
        for profile, _, ids in self._comparison.sides:
            lines = defaultdict[Chain, dict[int, tuple[int, float]]](dict)
            if has_lines(profile.whole):
                hits, calls = line_tables(profile.whole)
                for caller, line, count, time, _ in zip(*hits, strict=True):
                    lines[ids[caller],][line] = count, time
                for caller, line, callee, count, time in zip(*calls, strict=True):
                    lines[ids[caller], ids[callee]][line] = count, time
            sides.append(lines)
        return list(sides)


def _shares(weights: Weights) -> Weights:
    whole = sum(weight for weight in weights.values() if weight > 0)
    return {function: weight / whole for function, weight in weights.items() if weight > 0}
