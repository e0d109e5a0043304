"""Folding all but the chosen code into the calls that entered it."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from .data import SCOPES, ProfileData
from .regrow import Moves, regrow, require_tree
from .selection import Selection, is_generated
from .symbols import AWAIT, GARBAGE_COLLECTION, OVERHEAD, TRUNCATED_SYMBOL, Symbol
from .tables import LineTable, TreeTable

if TYPE_CHECKING:
    from .selection import What

_ROWS_OF_THEIR_OWN = {OVERHEAD, TRUNCATED_SYMBOL, GARBAGE_COLLECTION, AWAIT}


def fold(profile: ProfileData, what: "What") -> ProfileData:
    selection = Selection(what, profile.info.folders)
    if profile.info.kind == SCOPES:
        raise ValueError("marked regions have no files, so they cannot be folded into own code")
    require_tree(profile, "folding into own code")
    folded = regrow(profile, partial(_moves, selection))
    return folded.replace(notes=tuple(dict.fromkeys(folded.info.notes + selection.notes())))


def is_python(symbol: Symbol) -> bool:
    """Neither a builtin nor a frame of C code, whose file is that of its shared library."""
    return symbol.line > 0 or symbol.file.endswith((".py", ">"))


def own_nodes(
    selection: Selection, symbols: Sequence[Symbol], tree: TreeTable | LineTable
) -> list[bool]:
    """For each node, whether it is of the chosen code."""
    python = list(map(is_python, symbols))
    chosen = [is_python(symbol) and selection.includes(symbol.file) for symbol in symbols]
    generated = [is_generated(symbol.file) for symbol in symbols]
    own = [False]
    sides: list[bool | None] = [None]  # of the nearest Python frame, at the node or above it
    for parent, function in zip(tree.parent[1:], tree.function[1:], strict=True):
        caller = sides[parent]
        own.append(caller if generated[function] and caller is not None else chosen[function])
        sides.append(own[-1] if python[function] else caller)
    return own


def _moves(selection: Selection, symbols: Sequence[Symbol], tree: TreeTable | LineTable) -> Moves:
    own = own_nodes(selection, symbols, tree)
    apart = [symbol in _ROWS_OF_THEIR_OWN for symbol in symbols]
    homes, parents, closed = [0], [-1], set()
    inside = [False]  # whether own code is at the node or above it
    for node, (parent, function) in enumerate(
        zip(tree.parent[1:], tree.function[1:], strict=True), 1
    ):
        stays = own[node] or own[parent] or parent == 0 or apart[function]
        homes.append(node if stays else homes[parent])
        # What merely started own code, such as a thread's bootstrap, is not its caller.
        parents.append(0 if own[node] and not inside[parent] else homes[parent])
        inside.append(own[node] or inside[parent])
        if stays and not own[node]:
            closed.add(node)
    return Moves(homes, parents, closed)
