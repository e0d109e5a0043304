"""The graph view: each function between its callers and its callees."""

from collections.abc import Iterator, Sequence

from fastlsprof._model.data import ProfileData
from fastlsprof._model.symbols import OVERHEAD
from fastlsprof._model.tables import EdgeTable
from fastlsprof._os.terminal import BOLD, Style
from fastlsprof._reports.measures import measure_of

from . import awaits, timeline
from .heading import heading
from .labels import labels_for
from .sorting import shown_rows, wording
from .table import RECURSIVE, Column, Table
from .units import amounts, counted, left_out

NEIGHBOURS = 10  # of each kind, where there is a limit
CALLER, CALLEE = "  ← ", "  → "
LEGEND = f"← caller, → callee, {RECURSIVE} recursive. Their figures are the called {{}}'s."


def lines(profile: ProfileData, order: str, limit: int | None, style: Style) -> Iterator[str]:
    yield from heading(profile, wording(profile, order), style)
    functions, edges = profile.whole.functions, profile.whole.edges
    measure = measure_of(profile.info)
    if not functions.symbol:
        return
    labels = labels_for(functions.symbol, profile.info.folders)
    labels = [label._replace(own=False) for label in labels]  # bold is taken
    rows, rest = shown_rows(functions, labels, order, limit)
    own, derived = amounts(profile.info)
    callers, callees = _edges_at(edges.callee, rows, edges), _edges_at(edges.caller, rows, edges)
    most = limit and NEIGHBOURS
    shown: Sequence[int] = range(len(edges.calls))
    if most:
        shown = list({e for row in rows for e in callers[row][:most] + callees[row][:most]})

    # An edge has the same figures at both of its ends, so they are laid out once.
    calls = [f"{number:,}" for number in functions.calls]
    totals = [functions.total_time[row] for row in rows] + [edges.total_time[e] for e in shown]
    selves = [own(functions.self_time[row]) for row in rows]
    selves += [derived(edges.self_time[e]) for e in shown]
    counts = ["" if functions.symbol[row] == OVERHEAD else calls[row] for row in rows]
    counts += [f"{edges.calls[e]:,} of {calls[edges.callee[e]]}" for e in shown]
    longest = timeline.columns(functions, rows, order, blank_lines=len(shown))
    waits = awaits.columns(functions, rows, order, blank_lines=len(shown))
    table = Table(
        [
            Column("total", list(map(derived, totals)), 0),
            Column("self", selves, 2),
            Column(measure.counts, counts, 1 if max(map(len, counts)) > 17 else 0),
            *longest,
            *waits,
        ],
        style,
        measure.subject,
    )
    figures: Sequence[str] | dict[int, str] = table.figures[len(rows) :]
    if most:
        figures = dict(zip(shown, table.figures[len(rows) :], strict=True))
    recursive = {
        edge
        for edge, (caller, callee, every, primitive) in enumerate(zip(*edges[:4], strict=True))
        if caller == callee or every != primitive
    }
    written = {arrow: [""] * len(labels) for arrow in (CALLER, CALLEE)}

    def side(group: list[int], ends: Sequence[int], arrow: str, noun: str) -> list[str]:
        text, names = [], written[arrow]
        for edge in group[:most]:
            row = ends[edge]
            if edge in recursive:
                name = table.function(labels[row], arrow, RECURSIVE)
            elif not (name := names[row]):
                name = names[row] = table.function(labels[row], arrow)
            text.append(figures[edge] + name)
        if len(text) < len(group):
            more = counted(len(group) - len(text), f"more {noun}")
            text.append(table.no_figures + table.remark(more, arrow))
        return text

    yield ""
    yield table.header
    for position, row in enumerate(rows):
        if position:
            yield ""
        block = side(callers[row], edges.caller, CALLER, "caller")[::-1]
        mark = RECURSIVE if functions.calls[row] != functions.primitive_calls[row] else ""
        name = table.function(labels[row], mark=mark, tint=BOLD)
        block.append(style.paint(table.figures[position], BOLD) + name)
        yield "\n".join(block + side(callees[row], edges.callee, CALLEE, "callee"))
    legends = LEGEND.format(measure.subject), awaits.LEGEND if waits else ""
    yield from table.footnotes(left_out(len(rest), measure.row), *legends)


def _edges_at(ends: Sequence[int], rows: list[int], edges: EdgeTable) -> dict[int, list[int]]:
    """For each of the rows, the edges that have it at this end, heaviest first."""
    groups: dict[int, list[int]] = {row: [] for row in rows}
    for edge, end in enumerate(ends):
        if end in groups:
            groups[end].append(edge)
    for group in groups.values():
        group.sort(key=edges.total_time.__getitem__, reverse=True)
    return groups
