"""ProfileData: a profile that no longer changes, and what its figures mean."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import cached_property

from .sums import add_tracks
from .tables import Track, is_side_track
from .types import Any, NamedTuple

# The kinds of profile.
EXACT = "exact"  # every call was counted and timed
SAMPLED = "sampled"  # `calls` counts samples
SCOPES = "scopes"  # the rows are marked regions
TICKS = "ticks"  # only self times were counted; totals and the times of edges are estimates
KINDS = EXACT, SAMPLED, SCOPES, TICKS

SECONDS = "seconds"  # the unit of time, unless that is TICKS, whose rate is not known
ALL_TRACKS = "all threads"


class Note(NamedTuple):
    """What every report must say about a profile."""

    code: str  # for code to go by, such as "truncated"
    text: str  # whole sentences, for people


SAMPLES_DROPPED = "samples-dropped"
ALL_IDLE = "all-idle"  # leaving out the idle waits left nothing
UNMATCHED = "unmatched"  # none of some chosen code ran


class Folder(NamedTuple):
    """A place from which the recorded interpreter imported modules."""

    path: str
    library: int  # whether it holds the standard library or installed packages, or PACKAGE


PACKAGE = 2  # the folder is itself a library's package, wherever it may be installed


class Source(NamedTuple):
    """What a file held when it was recorded."""

    file: str
    digest: str  # or one of the two below
    text: str = ""  # only of code that has no file, such as a cell


CHANGED = "changed"  # while the program was running
UNKNOWN = "unknown"  # to one of the profiles that were merged


class Info(NamedTuple):
    kind: str = EXACT
    title: str = ""  # such as the command that was run
    notes: tuple[Note, ...] = ()
    clock: str = "wall"  # or "cpu", "timer" for the user's own, or "unknown"
    interval: float = 0.0  # the seconds in a sample
    by_line: bool = False  # each line of a function stands as a function of its own
    schema: str = ""  # the name of the built-in schema that its layers follow by default
    unit: str = SECONDS
    folders: tuple[Folder, ...] = ()
    sources: tuple[Source, ...] = ()
    started: float = 0.0  # in seconds since the epoch, or 0 if that is not known
    duration: float = 0.0  # the seconds from then to the end of the recording
    threshold: float | None = None  # with a timeline: it has every call that was longer than this


class ProfileData:
    def __init__(self, tracks: Iterable[Track], info: Info, name: str = ALL_TRACKS) -> None:
        """Side tracks are set apart: only the timeline shows them, and transforms skip them."""
        self.all_tracks, self.info, self.name = tuple(tracks), info, name
        self.tracks = tuple(track for track in self.all_tracks if not is_side_track(track))

    @cached_property
    def whole(self) -> Track:
        return add_tracks(self.name, self.tracks)

    @cached_property
    def total_time(self) -> float:
        return math.fsum(math.fsum(track.functions.self_time) for track in self.tracks)

    @cached_property
    def each_track(self) -> tuple[ProfileData, ...]:
        """A profile for each thread, with all of its tracks."""
        by_name: dict[str, list[Track]] = {}
        for track in self.tracks:
            by_name.setdefault(track.name, []).append(track)
        for track in filter(is_side_track, self.all_tracks):
            thread = track.name  # A side track is named after its thread, with words added.
            while thread and thread not in by_name:
                thread = thread.rpartition(" ")[0]
            by_name.get(thread, []).append(track)
        return tuple(ProfileData(same, self.info, name) for name, same in by_name.items())

    @cached_property
    def threads(self) -> tuple[Track, ...]:
        """One track for each thread, whatever its tags."""
        return tuple(thread.whole for thread in self.each_track)

    @cached_property
    def by_line(self) -> ProfileData | None:
        """The same profile with each line as a function of its own, if it has lines."""
        from .lines import has_lines, split_hits
        from .trees import split_by_line

        sampled = self.info.kind == SAMPLED
        if self.info.by_line:
            return self
        if not (sampled or self.tracks) or not all(map(has_lines, self.tracks)):
            return None
        tracks = (
            (split_by_line(t, sampled=sampled) if t.lines else split_hits(t))._replace(tags=t.tags)
            for t in self.tracks
        )
        return ProfileData(tracks, self.info._replace(by_line=True, threshold=None), self.name)

    def replace(self, tracks: Iterable[Track] | None = None, **info: Any) -> ProfileData:
        side_tracks = filter(is_side_track, self.all_tracks)
        tracks = self.all_tracks if tracks is None else (*tracks, *side_tracks)
        return ProfileData(tracks, self.info._replace(**info), self.name)

    def renamed(self, name: Callable[[str], str]) -> ProfileData:
        tracks = (track._replace(name=name(track.name)) for track in self.all_tracks)
        return ProfileData(tracks, self.info, self.name)

    def noted(self, code: str, text: str) -> ProfileData:
        return self.replace(notes=(*self.info.notes, Note(code, text)))
