"""A name and a place for each function, such that no two functions read the same."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fastlsprof._model.symbols import BUILTIN_FILE, Symbol
from fastlsprof._reports.names import (
    clean,
    has_source,
    is_library,
    path_parts,
    region_tag,
    short_name,
    short_paths,
)


class Label(NamedTuple):
    name: str
    place: str = ""
    own: bool = False  # the user's code, as opposed to a library's or a builtin
    folder: str = ""  # the start of the place, if that is unambiguous without it
    unique: bool = True  # no other function has this name


def labels_for(symbols: Sequence[Symbol]) -> list[Label]:
    paths = short_paths({symbol.file for symbol in symbols})
    own = {file for file in paths if file != BUILTIN_FILE and not is_library(file)}
    namesakes = Counter(path_parts(file)[-1] for file in paths)
    folders = {}
    for file, path in paths.items():
        name = path_parts(file)[-1]
        if namesakes[name] == 1 and not name.startswith("__"):
            folders[file] = path.removesuffix(clean(name))
    names = [short_name(symbol) for symbol in symbols]
    uses = Counter(names)
    labels = []
    alike = defaultdict(list)
    for row, (symbol, name) in enumerate(zip(symbols, names, strict=True)):
        line = f":{symbol.line}" if symbol.line else ""  # a C function has none
        place = paths[symbol.file] + line if has_source(symbol) else region_tag(symbol)
        folder = folders.get(symbol.file, "")
        labels.append(Label(name, place, symbol.file in own, folder, uses[name] == 1))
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


def _hint(symbol: Symbol) -> str:
    """The column of a lambda, or the arguments of a generated function."""
    if not symbol.variant or "#" in symbol.variant or len(symbol.variant) > 30:
        return ""
    return f":{symbol.variant}" if symbol.variant.isdecimal() else f" ({clean(symbol.variant)})"
