"""A name and a place for each function, such that no two functions read the same."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .._names import clean, display_name, is_library, short_paths
from .._tables import BUILTIN_FILE, Site


class Label(NamedTuple):
    name: str
    place: str = ""
    own: bool = False  # the user's code, as opposed to a library's or a builtin


def labels_for(sites: Sequence[Site]) -> list[Label]:
    paths = short_paths({site.file for site in sites})
    own = {file for file in paths if file != BUILTIN_FILE and not is_library(file)}
    labels = []
    alike = defaultdict(list)
    for row, site in enumerate(sites):
        name = display_name(site).replace(".<locals>.", ".").removeprefix("__create_fn__.")
        place = "" if site.file == BUILTIN_FILE else f"{paths[site.file]}:{site.line}"
        labels.append(Label(name, place, site.file in own))
        # Where there is a place, a narrow terminal may show only the last part of the name.
        alike[name.rpartition(".")[2] if place else name, place].append(row)
    for rows in alike.values():
        if len(rows) > 1:
            rows.sort(key=lambda row: (sites[row].variant, sites[row].name))
            hints = [_hint(sites[row]) for row in rows]
            if not all(hints) or len(set(hints)) < len(hints):
                hints = [f" #{number}" for number in range(1, len(rows) + 1)]
            for row, hint in zip(rows, hints, strict=True):
                labels[row] = labels[row]._replace(place=(labels[row].place + hint).strip())
    return labels


def _hint(site: Site) -> str:
    """The column of a lambda, or the arguments of a generated function."""
    if not site.variant or "#" in site.variant or len(site.variant) > 30:
        return ""
    return f":{site.variant}" if site.variant.isdecimal() else f" ({clean(site.variant)})"
