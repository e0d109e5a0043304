"""What every recorder calls its tracks, and the program that they belong to."""

import sys
from collections.abc import Iterable

from fastlsprof._core import OTHER_TRACKS
from fastlsprof._model.data import Info, ProfileData
from fastlsprof._model.tables import Tags, Track

from .folders import folders_now

MAIN_THREAD = 1  # as Python numbers its threads


def track_name(number: int, name: str | None, kind: str = "thread") -> str:
    if number == OTHER_TRACKS:
        return "other threads"
    return name or (
        "MainThread" if (kind, number) == ("thread", MAIN_THREAD) else f"{kind} {number}"
    )


def profile_of(tracks: Iterable[Track], info: Info) -> ProfileData:
    """Tracks of the same name and tags are numbered. Those that differ in tags are one thread."""
    named: dict[tuple[str, Tags], Track] = {}
    repeats: dict[str, int] = {}
    for track in tracks:
        name = track.name
        while (name, track.tags) in named:
            repeats[track.name] = repeats.get(track.name, 1) + 1
            name = f"{track.name} ({repeats[track.name]})"
        named[name, track.tags] = track._replace(name=name)
    program = " ".join(map(str, getattr(sys, "argv", ())[:1]))  # the arguments may hold secrets
    return ProfileData(named.values(), info._replace(title=program, folders=folders_now()))
