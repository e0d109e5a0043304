"""The layers view: time by layer and phase, and the nesting that breaks the schema."""

from collections.abc import Iterator

from fastlsprof._analysis.layers.schema import SchemaLike
from fastlsprof._model.data import ProfileData
from fastlsprof._model.names import Label
from fastlsprof._os.terminal import BOLD, DIM, YELLOW, Style
from fastlsprof._output.layer_rows import NO_LAYERS, layer_rows
from fastlsprof._output.wording import counted, duration, left_out, program_time

from .heading import heading
from .table import Column, Layout, percent_column

HEADINGS = {
    "layer": "by layer",
    "total": "by total time",
    "self": "by self time",
    "name": "by name",
}
LEGEND = "Self times never overlap. A total also has the layers and subphases below."


def orders() -> list[str]:
    return list(HEADINGS)


def lines(
    profile: ProfileData, order: str, limit: int | None, style: Style, schema: SchemaLike = None
) -> Iterator[str]:
    every, faults, overhead = layer_rows(profile, schema)
    yield from heading(profile, HEADINGS[order], style)
    if not every:
        if profile.whole.functions.symbol:
            yield from style.prose(NO_LAYERS, YELLOW)
        return
    if order in ("total", "self"):
        every.sort(key=lambda row: -getattr(row, f"{order}_time"))
    elif order == "name":
        every.sort()
    shown, whole = every[:limit], program_time(profile)
    rows, no_share = shown + overhead, [None] * len(overhead)
    table = Layout(
        [
            Column("total", [duration(row.total_time) for row in rows], 0),
            percent_column([row.total_time for row in shown] + no_share, whole, 1),
            Column("self", [duration(row.self_time) for row in rows], 0),
            percent_column([row.self_time for row in shown] + no_share, whole, 2),
        ],
        style,
        "layer / phase",
    )
    yield ""
    yield table.header
    for row, values in zip(rows, table.values, strict=True):
        yield values + table.function(Label(row.name))
    yield from table.footnotes(left_out(len(every) - len(shown), "row"), LEGEND)

    if faults:
        yield ""
        yield style.paint("Bad nesting", BOLD)
    for fault in faults[:limit]:
        yield from style.prose(f"{fault.reason} ({counted(fault.calls, 'call')})", YELLOW)
        indented = style._replace(width=style.width and style.width - 2)
        yield from (f"  {line}" for line in indented.prose(fault.path))
    if rest := len(faults[limit or len(faults) :]):
        yield from style.prose(left_out(rest, "path"), DIM)
