"""Between a Part and the dict that pstats keeps in its files.

The dict maps a label to (primitive calls, calls, self time, total time, callers). Callers map a
label to (calls, primitive calls, self time, total time): the counts are the other way round.
"""

from operator import add
from typing import Any

from .._recording import ALL_THREADS, Recording
from .._tables import Info, Part, Site, integers, no_edges, no_functions
from . import unmarshal
from .checks import MIN_INTERVAL, BadFile, check_parts, require

Label = tuple[str, int, str]

NO_EDGE_TIMES = "This profile has counts for each function's callers, but no times for them."

_USUAL_INTERVAL = 0.001  # stands in where there is no sample to tell by; no report shows it


def from_part(part: Part) -> dict[Label, tuple[Any, ...]]:
    """Functions that share a label are added up."""
    functions, edges = part.functions, part.edges
    labels = [site.label for site in functions.site]
    rows: dict[Label, tuple[float, ...]] = {}
    callers: dict[Label, dict[Label, tuple[float, ...]]] = {label: {} for label in labels}
    columns = functions.primitive_calls, functions.calls, functions.self_time, functions.total_time
    for label, figures in zip(labels, zip(*columns, strict=True), strict=True):
        _add(rows, label, figures)
    columns = edges.calls, edges.primitive_calls, edges.self_time, edges.total_time
    callers_of = [callers[label] for label in labels]  # a label is hashed anew at each use
    pairs = zip(edges.caller, edges.callee, zip(*columns, strict=True), strict=True)
    for caller, callee, figures in pairs:
        _add(callers_of[callee], labels[caller], figures)
    return {label: (*row, callers[label]) for label, row in rows.items()}


def _add(rows: dict[Label, tuple[float, ...]], label: Label, figures: tuple[float, ...]) -> None:
    if (earlier := rows.setdefault(label, figures)) is not figures:
        rows[label] = tuple(map(add, earlier, figures))


def decode(data: bytes) -> tuple[Recording, int]:
    """Return the recording in the pstats part of a file, and the size of that part."""
    table, size = unmarshal.read(data)
    by_pythons_sampler = table.pop(unmarshal.SAMPLED, False)
    notes: list[str] = []
    try:
        # Rows could share one dict of callers by reference, and so multiply its size.
        require(sum(len(row[4]) for row in table.values()) < size, unmarshal.NOT_PSTATS)
        part = _to_part(table, notes)
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError):
        raise BadFile(unmarshal.NOT_PSTATS) from None
    check_parts([part])
    info = Info(notes=tuple(notes), by_line=bool(by_pythons_sampler))
    recording = Recording([part] if table else [], info)
    return as_samples(recording) if by_pythons_sampler else recording, size


def as_samples(recording: Recording) -> Recording:
    """Read the calls of a pstats table as samples. It has their interval only in its times."""
    parts, interval = [], _USUAL_INTERVAL
    for part in recording._parts:  # one at most
        functions = part.functions
        if samples := sum(functions.calls):
            interval = float(f"{sum(functions.total_time) / samples:.12g}")
            require(interval >= MIN_INTERVAL, "its samples take no time")
        ended = integers(
            max(0, min(round(time / interval), every))
            for time, every in zip(functions.self_time, functions.calls, strict=True)
        )
        functions = functions._replace(primitive_calls=functions.calls, self_samples=ended)
        parts.append(part._replace(functions=functions))
    return Recording(parts, recording._info._replace(clock="unknown", interval=interval))


def _to_part(table: dict[Label, Any], notes: list[str]) -> Part:
    """The typed columns refuse whatever is not a number of the right kind."""
    functions, edges = no_functions(), no_edges()
    rows = {label: row for row, label in enumerate(table)}
    for callee, (*_, callers) in enumerate(table.values()):
        for caller, figures in callers.items():
            if isinstance(figures, int):  # as the profile module writes them
                figures = figures, figures, 0.0, 0.0
                if NO_EDGE_TIMES not in notes:
                    notes.append(NO_EDGE_TIMES)
            calls, primitive_calls, self_time, total_time = figures
            edges.caller.append(rows.setdefault(caller, len(rows)))  # it may have no row yet
            edges.callee.append(callee)
            edges.calls.append(calls)
            edges.primitive_calls.append(primitive_calls)
            edges.self_time.append(self_time)
            edges.total_time.append(total_time)
    sites = []
    for label in rows:
        file, line, name = label
        require(abs(line) < 2**63, unmarshal.NOT_PSTATS)
        sites.append(Site(name, file, line, name))
        primitive_calls, calls, self_time, total_time, _ = table.get(label, (0, 0, 0, 0, None))
        functions.calls.append(calls)
        functions.primitive_calls.append(primitive_calls)
        functions.self_time.append(self_time)
        functions.total_time.append(total_time)
    return Part(ALL_THREADS, functions._replace(site=sites), edges, None)
