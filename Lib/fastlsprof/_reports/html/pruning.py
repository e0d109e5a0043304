"""Choose what goes into a page of bounded size."""

from collections.abc import Iterable, Sequence

from fastlsprof._model.columns import floats, integers
from fastlsprof._model.symbols import overhead_row
from fastlsprof._model.tables import EdgeTable, FunctionTable, TreeTable

PRUNED = -3  # in TreeTable.function: a node's children that were left out, taken together

# A node this deep needs twice the time to be kept. Otherwise one long recursion would push out
# the branches near the root, which are the ones on the screen.
HALF_WEIGHT_DEPTH = 200


def fair_share(sizes: Iterable[int], budget: int) -> int:
    """Return a cap on each size that fits their sum to the budget. Small ones leave more."""
    ordered = sorted(sizes)
    for served, size in enumerate(ordered):
        share = budget // (len(ordered) - served)
        if size > share:
            return max(share, 1)
        budget -= size
    return max(ordered, default=0)


def heaviest(rows: Iterable[int], weights: Sequence[float], limit: int) -> list[int]:
    return sorted(rows, key=weights.__getitem__, reverse=True)[:limit]


def keep_functions(table: FunctionTable, limit: int) -> Sequence[int]:
    """Keep the top of the table, whether it is sorted by self, suspended or total time."""
    rows = range(len(table.symbol))
    if len(rows) <= limit:
        return rows
    kept = set(heaviest(rows, table.self_time, limit // 2))
    if waits := table.suspended_time:
        kept.update(heaviest(filter(waits.__getitem__, rows), waits, limit // 4))
    if (overhead := overhead_row(table.symbol)) is not None:
        kept.add(overhead)
    others = (row for row in rows if row not in kept)
    return sorted([*kept, *heaviest(others, table.total_time, max(0, limit - len(kept)))])


def keep_edges(table: EdgeTable, functions: Iterable[int], limit: int) -> list[int]:
    listed = set(functions)
    rows = (
        row
        for row, (caller, callee) in enumerate(zip(table.caller, table.callee, strict=True))
        if caller in listed and callee in listed
    )
    return sorted(heaviest(rows, table.total_time, limit))


def prune_tree(tree: TreeTable, limit: int, pinned: int | None = None) -> TreeTable:
    """Keep at most `limit` nodes. The time of the rest goes to PRUNED nodes, so totals hold."""
    if len(tree.parent) <= limit:
        return tree
    depths = [HALF_WEIGHT_DEPTH]
    for parent in tree.parent[1:]:
        depths.append(depths[parent] + 1)
    weights = [time / depth for time, depth in zip(tree.total_time, depths, strict=True)]
    if pinned is not None and pinned in tree.function:
        weights[tree.function.index(pinned)] = float("inf")
    place = {0: 0}
    for node in sorted(heaviest(range(1, len(weights)), weights, limit - 1)):
        if tree.parent[node] in place:
            place[node] = len(place)

    lost: dict[int, float] = {}
    for node, parent in enumerate(tree.parent):
        if parent in place and node not in place:
            lost[parent] = lost.get(parent, 0.0) + tree.total_time[node]
    return TreeTable(
        integers(place.get(parent, -1) for parent in [*(tree.parent[n] for n in place), *lost]),
        integers(tree.function[node] for node in place) + integers([PRUNED]) * len(lost),
        integers(tree.calls[node] for node in place) + integers([0]) * len(lost),
        floats(tree.self_time[node] for node in place) + floats(lost.values()),
        floats(tree.total_time[node] for node in place) + floats(lost.values()),
    )
