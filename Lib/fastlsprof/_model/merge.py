"""Adding up whole profiles."""

import math
from collections.abc import Sequence

from .data import (
    EXACT,
    SAMPLED,
    SECONDS,
    TICKS,
    UNKNOWN,
    UNMATCHED,
    Info,
    Note,
    ProfileData,
    Source,
)
from .lines import files_with_lines, has_lines
from .spans import add_with_spans, shifted
from .tables import Tags, Track, count_of, is_side_track


def merge(profiles: Sequence[ProfileData]) -> ProfileData:
    """Tracks of the same name and tags become one, and timelines share one time axis.

    Raises ValueError for samples together with exact calls, and for ticks with seconds.
    """
    infos = [profile.info for profile in profiles]
    kinds, units = {info.kind for info in infos}, {info.unit for info in infos}
    if SAMPLED in kinds and len(kinds) > 1:
        raise ValueError("a sampled profile and an exact one cannot be added up")
    if len(units) > 1:
        raise ValueError("ticks and seconds cannot be added up")
    every = [track for profile in profiles for track in profile.tracks]
    dated = [info for info in infos if info.started]
    started = min((info.started for info in dated), default=0.0)
    alike: dict[tuple[str, Tags, bool], list[Track]] = {}
    for profile in profiles:
        delay = max(profile.info.started - started, 0.0)
        for track in profile.all_tracks:
            key = track.name, track.tags, is_side_track(track)
            alike.setdefault(key, []).append(shifted(track, delay))
    tracks = list(add_with_spans(alike.values()))

    clocks = list(dict.fromkeys(info.clock for info in infos)) or ["wall"]
    intervals = {p.info.interval for p in [p for p in profiles if p.tracks] or profiles[:1]}
    interval = max(intervals, default=0.0)
    if len(intervals) > 1:
        time = math.fsum(profile.total_time for profile in profiles)
        interval = max(time / max(sum(map(count_of, tracks)), 1), min(intervals))
    by_line = {info.by_line for info in infos}
    differences = {
        "Only some of the merged profiles have a call tree, so their sum has none.": {
            track.tree is None for track in every
        },
        "Only some of the merged profiles have lines, so their sum has none.": {
            has_lines(track) for track in every
        },
        "Invocations and suspended times cover only some of the merged profiles.": {
            track.functions.suspended_time is None for track in every
        },
        "The timeline and the longest calls cover only some of the merged profiles.": {
            profile.info.threshold is None for profile in profiles if profile.tracks
        },
        f"The merged profiles were timed by different clocks: {', '.join(clocks)}.": set(clocks),
        "The merged profiles have different intervals, and the mean is given."
        " Compare times: samples differ in weight.": intervals,
        "Some of the merged profiles have rows for lines, and others for functions.": by_line,
    }
    notes = [note for info in infos for note in info.notes]
    # Code that one process never ran may have run in another.
    notes = [n for n in notes if n.code != UNMATCHED or all(n in info.notes for info in infos)]
    notes += [Note("mixed", text) for text, values in differences.items() if len(values) > 1]  # type: ignore[arg-type]
    info = Info(
        kind=TICKS if TICKS in kinds else kinds.pop() if len(kinds) == 1 else EXACT,
        title=next((info.title for info in infos if info.title), ""),
        notes=tuple({note.text: note for note in notes}.values()),
        clock=clocks[0],
        interval=interval,
        by_line=by_line == {True},
        schema=max((info.schema for info in infos), default=""),
        unit=max(units, default=SECONDS),
        folders=tuple(dict.fromkeys(folder for info in infos for folder in info.folders)),
        sources=_sources(profiles),
        started=started,
        duration=max((info.started - started + info.duration for info in dated), default=0.0),
        threshold=max((i.threshold for i in infos if i.threshold is not None), default=None),
    )
    return ProfileData(tracks, info)


def _sources(profiles: Sequence[ProfileData]) -> tuple[Source, ...]:
    """One profile's digest does not vouch for the lines of another."""
    sources = [source for profile in profiles for source in profile.info.sources]
    listed = {source.file for source in sources}
    for profile in profiles if listed else ():
        files = listed - {source.file for source in profile.info.sources}
        for track in profile.tracks:
            sources += [Source(file, UNKNOWN) for file in sorted(files & files_with_lines(track))]
    return tuple(dict.fromkeys(sources))
