"""The timeline in the Trace Event format, which Perfetto and Chrome's tools read."""

import json
import math
from collections.abc import Iterator

from fastlsprof._model.data import ProfileData
from fastlsprof._model.symbols import SCOPE_FILE, Symbol
from fastlsprof._model.tables import SpanTable
from fastlsprof._reports.names import clean, display_name, has_source, region_tag, short_paths
from fastlsprof._reports.text.timeline import summary
from fastlsprof._version import __version__

NO_TIMELINE = (
    "the trace format needs a timeline, and this profile has none:"
    " record it with Profile(timeline=True) or --timeline"
)


def encode(profile: ProfileData) -> bytes:
    info = profile.info
    if info.threshold is None:
        raise ValueError(NO_TIMELINE)
    document = {
        "traceEvents": list(_events(profile)),
        "displayTimeUnit": "ns",
        "otherData": {
            "exporter": f"fastlsprof {__version__}",
            "started": info.started,
            "threshold": info.threshold,
            "notes": [summary(profile), *(clean(note.text) for note in info.notes)],
        },
    }
    return json.dumps(document, separators=(",", ":"), allow_nan=False).encode()


def _events(profile: ProfileData) -> Iterator[dict[str, object]]:
    info, pids, labels = profile.info, dict[str, int](), summary(profile)
    tracks = [(t, t.spans) for t in profile.all_tracks if t.spans and t.spans.start]
    paths = short_paths({s.file for t, _ in tracks for s in t.functions.symbol}, info.folders)
    # With --subprocesses, the name of every track starts with that of its process.
    by_process = all(": " in track.name for track in profile.tracks)

    def described(symbol: Symbol) -> dict[str, object]:
        place = (
            f"({paths[symbol.file]}:{symbol.line})" if has_source(symbol) else region_tag(symbol)
        )
        name = f"{display_name(symbol, info.folders) or '<unnamed>'} {place}".rstrip()
        return {"name": name, "cat": "scope" if symbol.file == SCOPE_FILE else "call", "ph": "X"}

    # Viewers take the thread whose number is that of its process for the main one.
    for tid, (track, spans) in enumerate(tracks, 1):
        process, thread = info.title or "profile", track.name
        if by_process:
            process, _, thread = thread.partition(": ")
        ids = {"pid": pids.setdefault(process, tid), "tid": tid}
        if ids["pid"] == tid:
            yield {"name": "process_name", "ph": "M", **ids, "args": {"name": clean(process)}}
            yield {"name": "process_labels", "ph": "M", **ids, "args": {"labels": labels}}
        yield {"name": "thread_name", "ph": "M", **ids, "args": {"name": clean(thread)}}
        yield {"name": "thread_sort_index", "ph": "M", **ids, "args": {"sort_index": tid}}
        fields = {row: described(track.functions.symbol[row]) | ids for row in {*spans.function}}
        for row, (start, end) in zip(spans.function, _nanoseconds(spans), strict=True):
            yield {**fields[row], "ts": start / 1000, "dur": (end - start) / 1000}


def _nanoseconds(spans: SpanTable) -> Iterator[tuple[float, float]]:
    """Viewers nest by time alone, so rounding must not carry a span past a caller or neighbour."""
    ends, latest = [math.inf], 0.0
    for depth, start, duration in zip(*spans[1:], strict=True):
        first = min(max(round(start * 1e9), latest, *ends[depth + 1 :]), ends[depth])
        last = min(max(round((start + duration) * 1e9), first), ends[depth])
        ends[depth + 1 :], latest = [last], first
        yield first, last
