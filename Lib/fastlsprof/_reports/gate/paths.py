"""The call trees of two profiles, laid over each other."""

from typing import NamedTuple

from fastlsprof._model.tables import ROOT
from fastlsprof._reports.text.changes import Comparison


class Paths(NamedTuple):
    """Node 0 is the root, and every other comes after its parent. A figure is [old, new]."""

    parent: list[int]
    function: list[int]  # an index of the comparison's changes, ROOT or TRUNCATED
    calls: list[list[float]]
    self_time: list[list[float]]
    total_time: list[list[float]]


def paths_of(comparison: Comparison) -> Paths | None:
    """None if a profile that has functions has no tree."""
    paths = Paths([-1], [ROOT], [[0, 0]], [[0, 0]], [[0, 0]])
    nodes: dict[tuple[int, int], int] = {}
    for index, side in enumerate(comparison.sides):
        if (tree := side.profile.whole.tree) is None:
            if side.ids:
                return None
            continue
        homes = [0]
        for parent, row, *figures in zip(*(column[1:] for column in tree), strict=True):
            key = homes[parent], side.ids.get(row, row)
            homes.append(home := nodes.setdefault(key, len(paths.parent)))
            if home == len(paths.parent):
                paths.parent.append(key[0])
                paths.function.append(key[1])
                for column in paths[2:]:
                    column.append([0, 0])
            for column, figure in zip(paths[2:], figures, strict=True):
                column[home][index] += figure
    return paths
