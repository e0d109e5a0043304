"""Naming the tracks of threads and tasks, in the same way for every recorder."""

from collections.abc import Mapping

from fastlsprof._core import OTHER_TRACKS
from fastlsprof._model.tracks import TrackId
from fastlsprof._model.types import Any

MAIN_THREAD = 1  # as Python numbers its threads


def thread_name(number: int, name: str | None, kind: str = "thread") -> str:
    if number == OTHER_TRACKS:
        return "other threads"
    is_main = (kind, number) == ("thread", MAIN_THREAD)
    return name or ("MainThread" if is_main else f"{kind} {number}")


def told_apart(ids: Mapping[int, TrackId]) -> dict[int, TrackId]:
    """Threads or tasks of the same name are numbered. The keys are the recorder's own numbers."""
    distinct, taken, repeats = {}, set(), dict[str, int]()
    for number, id in ids.items():
        new, field = id, "task" if id.task else "thread"
        while new.name in taken:
            repeats[id.name] = repeats.get(id.name, 1) + 1
            name: Any = f"{id.name} ({repeats[id.name]})"
            new = id._replace(**{field: name})
        distinct[number] = new
        taken.add(new.name)
    return distinct
