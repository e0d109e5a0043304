"""Working with the calls that a timeline kept. Each track's stay one proper nesting."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import count

from .columns import floats, integers, take
from .sums import add_tracks
from .tables import ROOT, SpanTable, Track, TreeTable, is_side_track, no_spans, side_track
from .trees import used_symbols


def shifted(track: Track, seconds: float) -> Track:
    if track.spans is None or not seconds:
        return track
    starts = floats(start + seconds for start in track.spans.start)
    return track._replace(spans=track.spans._replace(start=starts))


def as_tree(spans: SpanTable) -> TreeTable:
    """Span n is node n + 1."""
    parents, own, path = [-1], floats([0.0, *spans.duration]), [0]
    for node, (depth, duration) in enumerate(zip(spans.depth, spans.duration, strict=True), 1):
        parents.append(path[depth])
        own[path[depth]] -= duration
        path[depth + 1 :] = [node]
    outermost, own[0] = -own[0], 0.0
    functions, calls = integers([ROOT, *spans.function]), integers([1] * len(own))
    return TreeTable(integers(parents), functions, calls, own, floats([outermost, *spans.duration]))


def thinned(spans: SpanTable, functions: Iterable[int]) -> SpanTable:
    """Give each span a new function. Those that get a negative one go, and their callees rise."""
    kept = no_spans()
    above = [0]  # for each old depth, how many of the spans that enclose it stay
    for function, depth, start, duration in zip(functions, *spans[1:], strict=True):
        above[depth + 1 :] = [above[depth] + (function >= 0)]
        if function >= 0:
            kept.function.append(function)
            kept.depth.append(above[depth])
            kept.start.append(start)
            kept.duration.append(duration)
    return kept


def add_with_spans(groups: Collection[Sequence[Track]]) -> Iterator[Track]:
    """Add up each group of tracks. Spans that overlap with the sum's go on side tracks."""
    taken = {group[0].name for group in groups}
    counted = {group[0].name for group in groups if not is_side_track(group[0])}

    def spare(name: str) -> str:
        name = next(new for n in count(2) if (new := f"{name} [{n}]") not in taken)
        taken.add(name)
        return name

    for group in groups:
        name = group[0].name
        whole = add_tracks(
            spare(name) if is_side_track(group[0]) and name in counted else name, group
        )
        if len(group) == 1 or not any(track.spans for track in group):
            yield whole
            continue
        first, *others = _lanes(whole, group)
        yield whole._replace(spans=first)
        for spans in others:
            symbols, function = used_symbols(whole.functions.symbol, spans.function)
            yield side_track(spare(name), symbols, spans._replace(function=function))


def _lanes(whole: Track, parts: Sequence[Track]) -> list[SpanTable]:
    """The spans of each part follow those of the first lane that has ended by then."""
    rows = {symbol.identity: row for row, symbol in enumerate(whole.functions.symbol)}
    tables = [(t.spans, t.functions.symbol) for t in parts if t.spans and t.spans.start]
    lanes, ends = [no_spans()], [0.0]
    for spans, symbols in sorted(tables, key=lambda table: table[0].start[0]):
        lane = next((n for n, end in enumerate(ends) if end <= spans.start[0]), len(ends))
        if lane == len(ends):
            lanes.append(no_spans())
            ends.append(0.0)
        lanes[lane].function.extend(take([rows[s.identity] for s in symbols], spans.function))
        lanes[lane].depth.extend(spans.depth)
        lanes[lane].start.extend(spans.start)
        lanes[lane].duration.extend(spans.duration)
        ends[lane] = max(map(float.__add__, spans.start, spans.duration))
    return lanes
