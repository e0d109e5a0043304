"""The calls on the page's timeline, which lanes.js reads."""

import math
from array import array
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from fastlsprof._model.data import ProfileData
from fastlsprof._model.symbols import Symbol
from fastlsprof._reports.names import clean


class Timeline(NamedTuple):
    threshold: float  # every call longer than this is on the page
    left_out: int  # the calls that were recorded, but had no room
    lanes: list[tuple[str, int]]  # each track's name, and how many of the calls are its own
    # Times are whole nanoseconds, and a start counts from the one before. That compresses well.
    calls: dict[str, "array[int] | array[float]"]


def timeline_of(
    profile: ProfileData, limit: int, number: Callable[[Symbol], int]
) -> Timeline | None:
    """Keep at most `limit` calls. The longest are a proper nesting, as in the recorder."""
    if profile.info.threshold is None:
        return None
    tracks = [(track, track.spans) for track in profile.all_tracks if track.spans]
    every = sorted((time for _, spans in tracks for time in spans.duration), reverse=True)
    too_short = every[limit] if len(every) > limit else -math.inf
    number = cache(number)
    lanes, symbols, depths = [], array("i"), array("i")
    starts, durations = array("d"), array("d")
    for track, spans in tracks:
        kept = [row for row, time in enumerate(spans.duration) if time > too_short]
        if kept:
            lanes.append((clean(track.name), len(kept)))
        symbols.extend(number(track.functions.symbol[spans.function[row]]) for row in kept)
        depths.extend(spans.depth[row] for row in kept)
        starts.extend(_nanoseconds(spans.start[row]) for row in kept)
        durations.extend(_nanoseconds(spans.duration[row]) for row in kept)
    steps = array("d", (start - before for before, start in pairwise([0.0, *starts])))
    return Timeline(
        max(profile.info.threshold, too_short),
        len(every) - len(symbols),
        lanes,
        {"symbol": symbols, "depth": depths, "start": steps, "duration": durations},
    )


def _nanoseconds(seconds: float) -> float:
    return round(seconds * 1e9, 0)
