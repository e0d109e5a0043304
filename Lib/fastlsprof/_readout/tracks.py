"""What every recorder calls its tracks, and the program that they belong to."""

import sys
import time
from collections.abc import Iterable
from itertools import count

from fastlsprof._core import OTHER_TRACKS
from fastlsprof._model.data import EXACT, Info, ProfileData
from fastlsprof._model.tables import Tags, Track

from .folders import folders_now

MAIN_THREAD = 1  # as Python numbers its threads


def track_name(number: int, name: str | None, kind: str = "thread") -> str:
    if number == OTHER_TRACKS:
        return "other threads"
    return name or (
        "MainThread" if (kind, number) == ("thread", MAIN_THREAD) else f"{kind} {number}"
    )


def profile_of(
    tracks: Iterable[Track], info: Info, threads: Iterable[int] | None = None
) -> ProfileData:
    """Threads of the same name are numbered. *threads* tells whose each track is."""
    named: dict[tuple[str, Tags], Track] = {}
    owners: dict[str, int] = {}
    names: dict[int, str] = {}
    repeats: dict[str, int] = {}
    for track, thread in zip(tracks, threads or count(), strict=False):
        name = names.get(thread, track.name)
        while owners.setdefault(name, thread) != thread or (name, track.tags) in named:
            repeats[track.name] = repeats.get(track.name, 1) + 1
            name = f"{track.name} ({repeats[track.name]})"
        names[thread], named[name, track.tags] = name, track._replace(name=name)
    if info.kind == EXACT and info.clock in ("wall", "cpu") and not info.started:
        # An estimate, since reading the date would slow down Profile.enable().
        longest = max((sum(track.functions.self_time) for track in named.values()), default=0.0)
        info = info._replace(started=time.time() - longest, duration=max(longest, 0.0))
    program = " ".join(map(str, getattr(sys, "argv", ())[:1]))  # the arguments may hold secrets
    return ProfileData(named.values(), info._replace(title=program, folders=folders_now()))
