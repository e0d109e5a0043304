"""From the timeline's spans, in no order, to a proper nesting on each track.

A thread's calls go on its own track. Scopes need not nest with calls, nor with the scopes of other
tasks, and the threads that were folded into one track overlap. Those go on side tracks.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence

from fastlsprof._core import OTHER_TRACKS
from fastlsprof._model.columns import floats, from_bytes, integers
from fastlsprof._model.data import Info
from fastlsprof._model.symbols import Symbol, region_symbol
from fastlsprof._model.tables import SpanTable, Track, side_track
from fastlsprof._model.types import Any

from .tracks import track_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fastlsprof._core import _Spans

Unplaced = tuple[int, int, int, Any]  # start, minus the end, minus the serial, and what it was
Placed = tuple[int, int, int, Any]  # start, end, depth, and what it was
Thread = tuple[int, Track, Sequence[int]]  # its number, its track, and the key of each function


def with_spans(
    threads: Sequence[Thread], reading: _Spans, wanted: int, info: Info
) -> tuple[list[Track], Info]:
    columns, texts, unit, threshold, started = reading
    owners, tasks, keys, starts, durations, serials = from_bytes("qqqqqq", columns)
    if len(durations) > wanted:  # The recorder has some spare room.
        threshold = sorted(durations)[-wanted - 1]
    origin = min(starts, default=0)
    origin = min(origin, 0) if started else origin  # A timer's readings have no date.
    rows = {number: {key: row for row, key in enumerate(own)} for number, _, own in threads}
    symbols: dict[int, Symbol] = {}
    for _, track, own in threads:
        symbols.update(zip(own, track.functions.symbol, strict=False))
    scopes = _scope_symbols(texts)
    calls: dict[int, list[Unplaced]] = {number: [] for number in rows}
    others: dict[tuple[int, bool], dict[tuple[int, int], list[Unplaced]]] = {}
    for owner, task, key, start, duration, serial in zip(
        owners, tasks, keys, starts, durations, serials, strict=True
    ):
        what: Any = rows[owner].get(key) if owner in rows else None
        if what is not None:
            group = calls[owner]
        else:
            what = symbols[key] if key else next(scopes)
            beside = owner if owner in rows and not key else OTHER_TRACKS
            group = others.setdefault((beside, not key), {}).setdefault((owner, task), [])
        if duration > threshold:
            group.append((start - origin, origin - start - duration, -serial, what))

    tracks = []
    for number, track, _ in threads:
        tracks.append(track._replace(spans=_table(_nested(calls[number]), unit)))
        tracks += _side_tracks(f"{track.name} scopes", others.pop((number, True), {}), unit)
    for (_, are_scopes), groups in others.items():
        name = track_name(OTHER_TRACKS, None) + " scopes" * are_scopes
        tracks += _side_tracks(name, groups, unit)
    end = max((s + d for s, d in zip(starts, durations, strict=True)), default=origin)
    return tracks, info._replace(
        threshold=threshold * unit,
        started=started and started + origin * unit,
        duration=(end - origin) * unit,
    )


def _scope_symbols(texts: bytes) -> Iterator[Symbol]:
    words = iter(texts.decode(errors="backslashreplace").split("\0"))
    for name in words:
        yield region_symbol(name, next(words), next(words), 0)


def _nested(spans: list[Unplaced]) -> list[Placed]:
    spans.sort()
    placed = []
    ends: list[int] = []
    for start, minus_end, _, what in spans:
        while ends and ends[-1] <= start:
            ends.pop()
        end = min(-minus_end, ends[-1]) if ends else -minus_end  # A timer may run backwards.
        placed.append((start, end, len(ends), what))
        ends.append(end)
    return placed


def _table(spans: Sequence[Placed], unit: float) -> SpanTable:
    return SpanTable(
        integers([span[3] for span in spans]),
        integers([span[2] for span in spans]),
        floats([span[0] * unit for span in spans]),
        floats([(span[1] - span[0]) * unit for span in spans]),
    )


def _side_tracks(name: str, groups: Mapping[Any, list[Unplaced]], unit: float) -> Iterator[Track]:
    for spans in _packed(map(_nested, groups.values())):
        rows: dict[Symbol, int] = {}
        spans = [(*span[:3], rows.setdefault(span[3], len(rows))) for span in spans]
        yield side_track(name, list(rows), _table(spans, unit))


def _packed(nestings: Iterable[list[Placed]]) -> list[list[Placed]]:
    """Share the outermost spans, each with all that it encloses, among as few rows as hold them."""
    families: list[list[Placed]] = []
    for spans in nestings:
        for span in spans:
            if span[2] == 0:
                families.append([])
            families[-1].append(span)
    rows: list[list[Placed]] = []
    busy: list[tuple[int, int]] = []  # until when, and which row
    free: list[int] = []
    for family in sorted(families, key=lambda family: family[0][0]):
        while busy and busy[0][0] <= family[0][0]:
            heapq.heappush(free, heapq.heappop(busy)[1])
        row = heapq.heappop(free) if free else len(rows)
        if row == len(rows):
            rows.append([])
        rows[row] += family
        heapq.heappush(busy, (family[0][1], row))
    return rows
