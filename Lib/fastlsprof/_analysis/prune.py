"""Pruning: keeping the heaviest part of a call tree or a table, for an output of bounded size."""

from collections.abc import Iterable, Sequence

from fastlsprof._model.columns import add_up, integers, totals
from fastlsprof._model.tables import PRUNED, TreeTable
from fastlsprof._model.trees import subtree


def heaviest(rows: Iterable[int], weights: Sequence[float], limit: int) -> list[int]:
    """Heaviest first. Among equals, the earlier row wins."""
    return sorted(rows, key=weights.__getitem__, reverse=True)[:limit]


def depths_of(tree: TreeTable) -> list[int]:
    depths = [0]
    for parent in tree.parent[1:]:
        depths.append(depths[parent] + 1)
    return depths


def connected(tree: TreeTable, wanted: Iterable[int]) -> dict[int, int]:
    """The root and each wanted node whose ancestors are all wanted, with its row among those."""
    kept = {0: 0}
    for node in sorted(wanted):
        if tree.parent[node] in kept:
            kept[node] = len(kept)
    return kept


def prune(tree: TreeTable, wanted: Iterable[int]) -> TreeTable:
    """Keep the wanted nodes that are connected to the root.

    The other children of a node become one last child, PRUNED. That has all of their values, and of
    the nodes below them, so that every sum still holds.
    """
    kept = connected(tree, wanted)
    if len(kept) == tree.size:
        return tree
    stubs: dict[int, int] = {}  # for each node that loses children, the number of its new child
    places = integers(
        stubs.setdefault(parent, len(stubs)) if parent in kept and node not in kept else -1
        for node, parent in enumerate(tree.parent)
    )
    values = {
        metric.name: add_up(
            cells if metric.total_of else totals(tree.parent, cells), places, len(stubs)
        )
        for metric, cells in tree.metrics()
    }
    parents, functions = integers(kept[node] for node in stubs), integers([PRUNED] * len(stubs))
    pruned = TreeTable(parent=parents, function=functions, **values)
    return TreeTable.joined([subtree(tree, list(kept)), pruned])
