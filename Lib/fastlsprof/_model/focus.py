"""Keeping only what runs below one function."""

from collections.abc import Container, Sequence
from difflib import get_close_matches
from functools import partial

from .data import Folder, ProfileData
from .regrow import NOWHERE, Moves, regrow, require_tree
from .selection import module_of
from .symbols import BUILTIN_FILE, Symbol
from .tables import LineTable, TreeTable


class NoSuchFunctionError(ValueError):
    pass


def focus(profile: ProfileData, function: str) -> ProfileData:
    """*function* is the end of a dotted name, perhaps after the end of a path and a colon."""
    require_tree(profile, "--focus")
    symbols = {symbol for track in profile.tracks for symbol in track.functions.symbol}
    names = {symbol: _dotted(symbol, profile.info.folders) for symbol in symbols}
    chosen = {symbol for symbol in symbols if _matches(function, symbol, names[symbol])}
    if not chosen:
        raise NoSuchFunctionError(_about_near_misses(function, set(names.values())))
    focused = regrow(profile, partial(_moves, chosen))
    left_out = share(profile.total_time - focused.total_time, profile.total_time)
    return focused.noted("focus", f"Only what ran in {function} is shown; {left_out} is left out.")


def share(part: float, whole: float) -> str:
    return f"{max(part, 0) / whole if whole > 0 else 0:.1%} of the recorded time"


def _dotted(symbol: Symbol, folders: Sequence[Folder]) -> str:
    """Such as package.module.Class.method, or list.append."""
    name = symbol.name
    if symbol.file != BUILTIN_FILE:
        return ".".join(filter(None, [module_of(symbol.file, folders), _plain(name)]))
    match name.strip("<>").replace("'", "").split():
        case [*_, method, "of", owner, "objects"] | [*_, method, "of", owner, "object", "at", _]:
            return f"{owner}.{method}"
        case ["built-in", _, function]:
            return function
        case [dotted] if "." in dotted:  # a library's class, or a function of Cython
            return dotted
    return name


def _plain(name: str) -> str:
    return name.replace(".<locals>.", ".")


def _matches(text: str, symbol: Symbol, dotted: str) -> bool:
    file, _, name = text.rpartition(":")
    path, end = (f"/{each}".replace("\\", "/") for each in (symbol.file, file.removeprefix("./")))
    in_file = not file or path.endswith(end)
    return text == symbol.name or (in_file and f".{dotted}".endswith(f".{_plain(name)}"))


def _about_near_misses(text: str, names: set[str]) -> str:
    by_end: dict[str, list[str]] = {}
    for name in sorted(names):
        by_end.setdefault(name.rpartition(".")[2], []).append(name)
    ends = get_close_matches(text.rpartition(":")[2].rpartition(".")[2], by_end)
    near = [name for end in ends for name in by_end[end]][:5]
    return f"no function named {text!r} ran" + (f"; the nearest: {', '.join(near)}" if near else "")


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
