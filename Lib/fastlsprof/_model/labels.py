"""A name and a place for each function, such that no two functions read the same."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .names import clean, has_source, scope_tag, short_name, short_paths
from .origins import Folder, import_path, is_library
from .symbols import BUILTIN_FILE, Symbol


class Label(NamedTuple):
    name: str
    place: str = ""
    own: bool = False  # the user's code, as opposed to a library's or a builtin
    package: str = ""  # the start of the place, such as "zmq/", which is the last to be cut
    inner: str = ""  # the folders after that, if the place is unambiguous without them
    unique: bool = True  # no other function has this name


def labels_for(symbols: Sequence[Symbol], folders: Sequence[Folder]) -> list[Label]:
    paths = short_paths({symbol.file for symbol in symbols}, folders)
    own = {file for file in paths if file != BUILTIN_FILE and not is_library(file, folders)}
    starts = _starts(paths, folders)
    names = [short_name(symbol, folders) for symbol in symbols]
    uses = Counter(names)
    labels = []
    alike = defaultdict(list)
    for row, (symbol, name) in enumerate(zip(symbols, names, strict=True)):
        line = f":{symbol.line}" if symbol.line else ""  # a C function has none
        place = paths[symbol.file] + line if has_source(symbol) else scope_tag(symbol)
        package, inner = starts.get(symbol.file, ("", ""))
        labels.append(Label(name, place, symbol.file in own, package, inner, uses[name] == 1))
        # Where there is a place, a narrow terminal may show only the last part of the name.
        alike[name.rpartition(".")[2] if place else name, place].append(row)
    for rows in alike.values():
        if len(rows) > 1:
            rows.sort(key=lambda row: (symbols[row].variant, symbols[row].name))
            hints = [_hint(symbols[row]) for row in rows]
            if not all(hints) or len(set(hints)) < len(hints):
                hints = [f" #{number}" for number in range(1, len(rows) + 1)]
            for row, hint in zip(rows, hints, strict=True):
                labels[row] = labels[row]._replace(place=(labels[row].place + hint).strip())
    return labels


def _starts(paths: dict[str, str], folders: Sequence[Folder]) -> dict[str, tuple[str, str]]:
    """The `package` and `inner` of each file whose short path begins with its package."""
    pieces = {}
    for file, path in paths.items():
        if "/" in path and path == clean(import_path(file, folders)):
            package, *rest = path.split("/")
            kept = 2 if rest[-1].startswith("__") else 1
            pieces[file] = f"{package}/", "/".join(rest[:-kept]), "/".join(rest[-kept:])
    alike = Counter((package, end) for package, _, end in pieces.values())
    return {
        file: (package, inner if alike[package, end] == 1 else "")
        for file, (package, inner, end) in pieces.items()
    }


def _hint(symbol: Symbol) -> str:
    """The column of a lambda, or the arguments of a generated function."""
    if not symbol.variant or "#" in symbol.variant or len(symbol.variant) > 30:
        return ""
    return f":{symbol.variant}" if symbol.variant.isdecimal() else f" ({clean(symbol.variant)})"
