"""What every recorder calls the program and its threads, and how it keeps namesakes apart."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence

from ._tables import Site

OTHER_THREADS = "other threads"


def program_name() -> str:
    return " ".join(map(str, getattr(sys, "argv", ())[:1]))  # the arguments may hold secrets


def thread_name(thread_id: int, name: str | None) -> str:
    if thread_id == 0:
        return OTHER_THREADS
    return name or ("MainThread" if thread_id == 1 else f"thread {thread_id}")


def unique_names(names: Sequence[str]) -> Iterator[str]:
    taken: set[str] = set()
    repeats = Counter[str]()
    for name in names:
        unique = name
        while unique in taken:
            repeats[name] += 1
            unique = f"{name} ({repeats[name] + 1})"
        taken.add(unique)
        yield unique


class SiteNumberer:
    """Keeps different functions apart where nothing else tells them apart."""

    def __init__(self) -> None:
        self._taken = Counter[object]()

    def __call__(self, site: Site) -> Site:
        identity = site.identity
        count = self._taken[identity] = self._taken[identity] + 1
        return site if count == 1 else site._replace(variant=f"{site.variant}#{count}")
