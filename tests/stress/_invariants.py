"""What must hold of any profile, whatever happened while it was recorded."""

import math
from collections import Counter


def same_time(first, second):
    return math.isclose(first, second, rel_tol=1e-9, abs_tol=1e-12)


def check_stats(entries):
    """Return the calls of each code object or builtin."""
    calls = Counter()
    for entry in entries:
        calls[entry.code] += entry.callcount
        for row in (entry, *(entry.calls or ())):
            assert 0 <= row.reccallcount <= row.callcount, row
            assert row.totaltime >= 0 and row.inlinetime >= 0, row
    return calls


def check_recording(recording):
    for track in recording._data.tracks:
        for table in track.tables().values():
            for metric, column in table.metrics():
                assert min(column or [0]) >= 0, (track.name, metric.name, table)
        _check_sums(track.functions, track.edges, track.tree)
    for timeline in recording._data.timeline:
        _check_nesting(timeline.spans)


def _check_nesting(spans):
    ends = []
    for depth, start, duration in zip(spans.depth, spans.start, spans.duration, strict=True):
        assert depth <= len(ends) and start >= 0 and duration > 0, spans
        assert all(end <= start or same_time(end, start) for end in ends[depth:]), spans
        ends[depth:] = [start + duration]
        assert not depth or ends[-1] <= ends[-2] or same_time(*ends[-2:]), spans


def _check_sums(functions, edges, tree):
    called = Counter()
    for callee, calls in zip(edges.callee, edges.calls, strict=True):
        called[callee] += calls
    for row, calls in enumerate(functions.calls):
        assert max(called[row], functions.primitive_calls[row]) <= calls, functions.symbol[row]
        own, total = functions.self_time[row], functions.total_time[row]
        assert own <= total or same_time(own, total), (functions.symbol[row], own, total)
    if tree is not None:  # only a tree says which calls were roots
        roots = [t for t, parent in zip(tree.total_time, tree.parent, strict=True) if parent == 0]
        assert same_time(math.fsum(functions.self_time), math.fsum(roots))
        assert same_time(math.fsum(tree.self_time), math.fsum(roots))
