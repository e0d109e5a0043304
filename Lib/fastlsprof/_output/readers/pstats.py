"""Reading a pstats file, with or without our trailer. Modules/base/pstats.h describes its table."""

from typing import Any

from fastlsprof._model.columns import integers
from fastlsprof._model.data import ALL_TRACKS, SAMPLED, Info, Note, ProfileData
from fastlsprof._model.symbols import Symbol
from fastlsprof._model.tables import CALLS_AND_TIMES, EdgeTable, FunctionTable
from fastlsprof._model.tracks import Track, TrackId
from fastlsprof._output.native import trailer
from fastlsprof._output.native.checks import (
    MIN_INTERVAL,
    BadFile,
    check_ranges,
    check_tracks,
    require,
)
from fastlsprof._output.readers import unmarshal

Label = tuple[str, int, str]

NO_EDGE_TIMES = Note(
    "no-edge-times", "This profile has counts for each function's callers, but no times for them."
)

_USUAL_INTERVAL = 0.001  # stands in where there is no sample to tell by; no report shows it


def decode(data: bytes) -> tuple[ProfileData, str | None]:
    """Return the profile and, if only its pstats part could be read, what became of the rest."""
    try:
        return trailer.decode(data), None
    except trailer.TooNew:
        raise
    except BadFile as error:
        damage = str(error)
    table, size = unmarshal.read(data)
    by_pythons_sampler = table.pop(unmarshal.SAMPLED, False)
    notes: list[Note] = []
    try:
        # Rows could share one dict of callers by reference, and so multiply its size.
        require(sum(len(row[4]) for row in table.values()) < size, unmarshal.NOT_PSTATS)
        track = _to_track(table, notes)
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError):
        raise BadFile(unmarshal.NOT_PSTATS) from None
    check_tracks([track])
    info = Info(notes=tuple(notes), by_line=bool(by_pythons_sampler))
    profile = ProfileData([track] if table else [], info)
    check_ranges(profile)
    if by_pythons_sampler or trailer.kind_in(data[size:]) == SAMPLED:
        profile = _as_samples(profile)
        check_ranges(profile)
    return profile, damage if size < len(data) else None


def _as_samples(profile: ProfileData) -> ProfileData:
    """Read the calls of a pstats table as samples. It has their interval only in its times."""
    tracks, interval = [], _USUAL_INTERVAL
    for track in profile.tracks:  # one at most
        functions = track.functions
        if samples := sum(functions.count):
            interval = float(f"{sum(functions.total_time) / samples:.12g}")
            require(interval >= MIN_INTERVAL, "its samples take no time")
        ended = integers(
            max(0, min(round(time / interval), every))
            for time, every in zip(functions.self_time, functions.count, strict=True)
        )
        no_calls = dict.fromkeys(("calls", "primitive_calls"))
        functions = functions.replace(samples=functions.count, self_samples=ended, **no_calls)
        edges = track.edges.replace(samples=track.edges.count, **no_calls)
        tracks.append(track._replace(functions=functions, edges=edges))
    return profile.replace(tracks, kind=SAMPLED, clock="unknown", interval=interval)


def _to_track(table: dict[Label, Any], notes: list[Note]) -> Track:
    """Convert a pstats table. A value of the wrong type makes the typed columns raise."""
    functions, edges = [], []
    rows = {label: row for row, label in enumerate(table)}
    for callee, (*_, callers) in enumerate(table.values()):
        for caller, values in callers.items():
            if isinstance(values, int):  # as the profile module writes them
                values = values, values, 0.0, 0.0
                if NO_EDGE_TIMES not in notes:
                    notes.append(NO_EDGE_TIMES)
            # The caller may have no row yet.
            edges.append((rows.setdefault(caller, len(rows)), callee, *values))
    for label in rows:
        file, line, name = label
        require(abs(line) < 2**63, unmarshal.NOT_PSTATS)
        primitive, calls, own, total, _ = table.get(label, (0, 0, 0, 0, None))
        functions.append((Symbol(name, file, line, name), calls, primitive, own, total))
    return Track(
        TrackId(ALL_TRACKS),
        FunctionTable.from_rows(CALLS_AND_TIMES, functions),
        EdgeTable.from_rows(CALLS_AND_TIMES, edges),
    )
