"""Keeping only what runs below one function."""

from collections.abc import Container, Sequence
from functools import partial

from .data import ProfileData
from .patterns import matching
from .regrow import NOWHERE, Moves, regrow, require_tree
from .symbols import Symbol
from .tables import LineTable, TreeTable


def focus(profile: ProfileData, function: str) -> ProfileData:
    require_tree(profile, "--focus")
    focused = regrow(profile, partial(_moves, matching(function, profile)))
    left_out = share(profile.total_time - focused.total_time, profile.total_time)
    return focused.noted("focus", f"Only what ran in {function} is shown; {left_out} is left out.")


def share(part: float, whole: float) -> str:
    return f"{max(part, 0) / whole if whole > 0 else 0:.1%} of the recorded time"


def _moves(
    chosen: Container[Symbol], symbols: Sequence[Symbol], tree: TreeTable | LineTable
) -> Moves:
    starts = [symbol in chosen for symbol in symbols]
    homes, parents = [NOWHERE], [-1]
    for node in range(1, len(tree.parent)):
        above = homes[tree.parent[node]]
        homes.append(node if above != NOWHERE or starts[tree.function[node]] else NOWHERE)
        parents.append(0 if above == NOWHERE else above)
    return Moves(homes, parents)
