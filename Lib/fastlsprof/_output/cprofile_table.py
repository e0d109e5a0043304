"""The table that ``python -m cProfile`` prints, without the time that importing pstats takes."""

from fastlsprof._os.unpatched import os

Label = tuple[str, int, str]  # file, line, name
Row = tuple[int, int, float, float, dict[Label, tuple[int, int, float, float]]]

# For each sort key: what the heading calls it, and the fields that decide. Values go downward.
ORDERS = {
    "calls": ("call count", "calls"),
    "cumtime": ("cumulative time", "total"),
    "cumulative": ("cumulative time", "total"),
    "filename": ("file name", "file"),
    "line": ("line number", "line"),
    "module": ("file name", "file"),
    "name": ("function name", "name"),
    "ncalls": ("call count", "calls"),
    "nfl": ("name/file/line", "name", "file", "line"),
    "pcalls": ("primitive call count", "primitive"),
    "stdname": ("standard name", "title"),
    "time": ("internal time", "own"),
    "tottime": ("internal time", "own"),
}
_FIELDS = "primitive", "calls", "own", "total", "file", "line", "name", "title"
_COLUMNS = "   ncalls  tottime  percall  cumtime  percall filename:lineno(function)"


def render(stats: dict[Label, Row], sort: str) -> str:
    if not stats:
        return "No calls were recorded.\n"
    short = {file: os.path.basename(file) for file in {label[0] for label in stats}}
    rows: dict[Label, tuple[int, int, float, float]] = {}
    seconds = 0.0
    for (file, line, name), (primitive, calls, own, total, _) in stats.items():
        label = short[file], line, name  # which several folders may share
        old = rows.get(label, (0, 0, 0, 0))
        rows[label] = old[0] + primitive, old[1] + calls, old[2] + own, old[3] + total
        seconds += own  # Unlike sum(), this rounds as pstats does.
    all_primitive, all_calls = (sum(row[field] for row in rows.values()) for field in (0, 1))

    order, *deciding = ORDERS[sort]
    table = [(*values, *label, _title(*label)) for label, values in rows.items()]
    for field in map(_FIELDS.index, reversed(deciding)):
        table.sort(key=lambda row: row[field], reverse=field < _FIELDS.index("file"))

    aside = "" if all_primitive == all_calls else f" ({all_primitive} primitive calls)"
    summary = f"{'':9}{all_calls} function calls{aside} in {seconds:.3f} seconds"
    lines = [summary, "", f"   Ordered by: {order}", "", _COLUMNS]
    for primitive, calls, own, total, _, _, _, title in table:
        count = calls if calls == primitive else f"{calls}/{primitive}"
        lines.append(f"{count:>9} {_times(own, calls)} {_times(total, primitive)} {title}")
    return "\n".join(lines) + "\n\n\n"


def _title(file: str, line: int, name: str) -> str:
    if file != "~" or line:
        return f"{file}:{line}({name})"
    return f"{{{name[1:-1]}}}" if name[:1] + name[-1:] == "<>" else name


def _times(seconds: float, calls: int) -> str:
    if calls and 0 <= seconds < 0.0005:  # as in most rows, and formatting floats is slow
        return "   0.000    0.000"
    return f"{seconds:8.3f} {seconds / calls:8.3f}" if calls else f"{seconds:8.3f} {'':8}"
