"""The flat view: a line for each function."""

import math
from collections.abc import Iterator

from fastlsprof._model.data import ProfileData
from fastlsprof._model.symbols import overhead_row
from fastlsprof._os.terminal import Style
from fastlsprof._reports.measures import measure_of, program_time

from . import awaits, timeline
from .heading import heading
from .labels import labels_for
from .sorting import shown_rows, time_per_call, wording
from .table import RECURSIVE, Column, Table, percent_column
from .units import amounts, counted, percent, share


def lines(profile: ProfileData, order: str, limit: int | None, style: Style) -> Iterator[str]:
    yield from heading(profile, wording(profile, order), style)
    functions = profile.whole.functions
    if not functions.symbol:
        return
    labels = labels_for(functions.symbol, profile.info.folders)
    rows, rest = shown_rows(functions, labels, order, limit)
    own, total = amounts(profile.info)
    overhead, whole = overhead_row(functions.symbol), program_time(functions)

    def rank(column: str, otherwise: int) -> int:
        return 0 if column == order else otherwise

    measure = measure_of(profile.info)
    every_count = ["" if row == overhead else f"{functions.calls[row]:,}" for row in rows]
    if (ended := functions.self_samples) is not None:
        counts = [
            Column(f"self {measure.counts}", [f"{ended[row]:,}" for row in rows], 2),
            Column(f"total {measure.counts}", every_count, rank("calls", 4)),
        ]
    else:
        per_call = [
            total(time_per_call(functions, row)) if functions.calls[row] else "" for row in rows
        ]
        counts = [
            Column(measure.counts, every_count, rank("calls", 2)),
            Column(f"per {measure.noun}", per_call, rank("per-call", 4)),
        ]
    waits = awaits.columns(functions, rows, order)
    longest = timeline.columns(functions, rows, order)
    times = [
        Column("self", [own(functions.self_time[row]) for row in rows], 0),
        Column("total", [total(functions.total_time[row]) for row in rows], rank("total", 1)),
    ]
    # The share follows the time that it is a share of.
    place, shared = (2, functions.total_time) if order == "total" else (1, functions.self_time)
    shares = [None if row == overhead else shared[row] for row in rows]
    times.insert(place, percent_column(shares, whole, 3))
    table = Table([*times, *counts, *longest, *waits], style, measure.subject)
    yield ""
    yield table.header
    recursive = {row for row in rows if functions.calls[row] != functions.primitive_calls[row]}
    for row, figures in zip(rows, table.figures, strict=True):
        yield figures + table.function(labels[row], mark=RECURSIVE if row in recursive else "")
    time = math.fsum(functions.self_time[row] for row in rest)
    left_out = (
        f"The limit left out {counted(len(rest), measure.row)}, "
        f"with {own(time)} ({percent(share(time, whole))}) of self time."
    )
    yield from table.footnotes(
        left_out if rest else "",
        f"{RECURSIVE} recursive" if recursive else "",
        awaits.LEGEND if waits else "",
    )
