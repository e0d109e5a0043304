"""The one way to name functions, for --focus and for the rules of a gate."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

from fastlsprof._model.data import ProfileData
from fastlsprof._model.origins import Folder, is_of_windows, module_of
from fastlsprof._model.symbols import BUILTIN_FILE, Symbol


class NoSuchFunctionError(ValueError):
    pass


def matching(pattern: str, *profiles: ProfileData) -> set[Symbol]:
    """The functions that a pattern names. If there are none, the error lists the nearest.

    A pattern is the end of a dotted name, perhaps after the end of a path and a colon. A star
    stands for any text.
    """
    names = {
        (symbol, dotted_name(symbol, profile.info.folders))
        for profile in profiles
        for symbol in {symbol for track in profile.tracks for symbol in track.functions.symbol}
    }
    glob = pattern.replace("[", "[[]").replace("?", "[?]")
    found = {symbol for symbol, dotted in names if _matches(glob, symbol, dotted)}
    if not found:
        raise NoSuchFunctionError(_about_near_misses(pattern, {dotted for _, dotted in names}))
    return found


def dotted_name(symbol: Symbol, folders: Sequence[Folder]) -> str:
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


def _matches(glob: str, symbol: Symbol, dotted: str) -> bool:
    file, _, name = glob.rpartition(":")
    path, end = (f"/{each}".replace("\\", "/") for each in (symbol.file, file))
    end = f"/{end[3:]}" if end.startswith("/./") else end
    if is_of_windows(symbol.file):
        path, end = path.lower(), end.lower()
    in_file = not file or fnmatchcase(path, f"*{end}")
    # The dot in front lets *.run match a function whose module is not known.
    named = fnmatchcase(f"..{dotted}", f"*.{_plain(name)}")
    return fnmatchcase(symbol.name, glob) or (in_file and named)


def _about_near_misses(text: str, names: Iterable[str]) -> str:
    by_end: dict[str, list[str]] = {}
    for name in sorted(names):
        by_end.setdefault(name.rpartition(".")[2], []).append(name)
    ends = get_close_matches(text.rpartition(":")[2].rpartition(".")[2], by_end)
    near = [name for end in ends for name in by_end[end]][:5]
    return f"no function named {text!r} ran" + (f"; the nearest: {', '.join(near)}" if near else "")
