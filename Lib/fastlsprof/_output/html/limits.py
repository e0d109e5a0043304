"""Choosing what goes into a page of bounded size."""

import math
from collections.abc import Iterable, Sequence

from fastlsprof._analysis.prune import depths_of, heaviest, prune
from fastlsprof._model.symbols import overhead_row
from fastlsprof._model.tables import EdgeTable, FunctionTable, TreeTable

# A node this deep needs twice the time to be kept. Otherwise one long recursion would push out
# the branches near the root, which are the ones on the screen.
HALF_WEIGHT_DEPTH = 200


def fair_share(sizes: Iterable[int], budget: int) -> int:
    """Return a cap on each size that fits their sum to the budget. Small sizes leave room."""
    ordered = sorted(sizes)
    for served, size in enumerate(ordered):
        share = budget // (len(ordered) - served)
        if size > share:
            return max(share, 1)
        budget -= size
    return max(ordered, default=0)


def keep_functions(table: FunctionTable, limit: int) -> Sequence[int]:
    """Keep the top of the table, whichever of its columns it is sorted by."""
    rows = range(len(table.symbol))
    if len(rows) <= limit:
        return rows
    kept = set(heaviest(rows, table.self_time, limit // 2))
    optional = [cells for group in table.optional_columns() for cells in group.values()]
    for cells in optional:  # They share a quarter of the rows.
        share = math.ceil(limit // 4 / len(optional))
        kept.update(heaviest(filter(cells.__getitem__, rows), cells, share))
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


def keep_nodes(tree: TreeTable, limit: int, pinned: int | None = None) -> TreeTable:
    """Keep at most `limit` nodes, among them that of the function `pinned`."""
    if tree.size <= limit:
        return tree
    depths = zip(tree.total_time, depths_of(tree), strict=True)
    weights = [time / (HALF_WEIGHT_DEPTH + depth) for time, depth in depths]
    if pinned is not None and pinned in tree.function:
        weights[tree.function.index(pinned)] = float("inf")
    return prune(tree, heaviest(range(1, tree.size), weights, limit - 1))
