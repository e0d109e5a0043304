"""Taking the cost of recording out of a tree."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from fastlsprof._model.columns import floats
from fastlsprof._model.tables import TreeTable
from fastlsprof._model.trees import with_totals


class Cost(NamedTuple):
    """The seconds that recording one call adds to the callee's self time, and to its caller's."""

    inside: float
    outside: float


def cost_tree(
    tree: TreeTable,
    cost_of: Callable[[int, int], Cost],
    slowing_of: Callable[[int, int, float], float] | None = None,
    besides: Sequence[float] = (),
) -> TreeTable:
    """The same tree, with only the times that recording added. `cost_of` takes caller and callee.

    `slowing_of` takes a function, its calls and the self time that is left, and returns the part of
    that time which is due to recording too. `besides` has any further cost of each node.

    No node gives up more than it has, so what is left has no negative time, and no children that
    exceed their parent.
    """
    own = list(besides) or [0.0] * len(tree.parent)
    for node, (parent, function, calls) in enumerate(tree.rows("parent", "function", "calls")):
        if function >= 0:
            cost = cost_of(tree.function[parent], function)
            own[node] += calls * cost.inside
            own[parent] += calls * cost.outside
    own = [max(0.0, min(cost, time)) for cost, time in zip(own, tree.self_time, strict=True)]
    if slowing_of is not None:
        for node, function in enumerate(tree.function):
            if function >= 0:
                time = tree.self_time[node]
                slowing = slowing_of(function, tree.calls[node], max(0.0, time - own[node]))
                own[node] = max(own[node], min(own[node] + slowing, time))
    return with_totals(tree.replace(self_time=floats(own)))


def share_out(amount: float, wanted: Sequence[float], room: Sequence[float]) -> list[float]:
    """Parts that add up to `amount`, as near to those wanted as can be, each within its room."""
    parts = [max(0.0, min(pair)) for pair in zip(wanted, room, strict=True)]
    given = sum(parts)
    if given > amount:
        return [part * max(0.0, amount) / given for part in parts]
    left = [max(0.0, limit - part) for limit, part in zip(room, parts, strict=True)]
    filled = min(1.0, (amount - given) / sum(left)) if any(left) else 0.0
    return [part + more * filled for part, more in zip(parts, left, strict=True)]


def without(tree: TreeTable, cost: TreeTable, overhead_row: int) -> TreeTable:
    """Subtract a cost tree, and book its sum on a last node, under the root."""
    own = floats(time - taken for time, taken in zip(tree.self_time, cost.self_time, strict=True))
    overhead = cost.total_time[0]
    return with_totals(
        tree.replace(self_time=own).with_row(function=overhead_row, self_time=overhead)
    )
