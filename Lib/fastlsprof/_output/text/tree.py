"""The tree view: paths of calls, indented."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fastlsprof._model.data import ProfileData
from fastlsprof._model.labels import Label, labels_for
from fastlsprof._model.symbols import TRUNCATED_SYMBOL, overhead_row
from fastlsprof._model.tables import TRUNCATED
from fastlsprof._model.trees import calling_lines
from fastlsprof._os.terminal import Style
from fastlsprof._output.wording import counted, duration, why_no_tree, wording_of

from .branches import SMALL, Branch, Outline
from .heading import heading
from .table import RECURSIVE, Column, Layout, percent_column

HEADINGS = {"total": "heaviest first", "source": "in source order"}

MAX_INDENTS = 30


class Line(NamedTuple):
    level: int
    last: bool  # among its siblings
    time: float
    subject: Branch | str


def orders() -> list[str]:
    return list(HEADINGS)


def lines(profile: ProfileData, order: str, limit: int | None, style: Style) -> Iterator[str]:
    functions, tree = profile.whole.functions, profile.whole.tree
    if tree is None and functions.symbol:
        raise ValueError(why_no_tree(profile.info))
    yield from heading(profile, HEADINGS[order], style)
    if tree is None or not functions.symbol:
        return
    labels = labels_for(functions.symbol, profile.info.folders)
    outline = Outline(tree, limit, overhead_row(functions.symbol))
    key = _source_order(profile) if order == "source" else None
    words = wording_of(profile.info)
    yield from draw(outline, labels, style, words.subject, counts=words.counts, key=key)


def draw(
    outline: Outline,
    names: Sequence[Label],
    style: Style,
    title: str,
    *,
    counts: str = "",
    key: Callable[[Branch], Any] | None = None,
    legends: Mapping[int, str] = {},
) -> Iterator[str]:
    """The table and its footnotes, with the legend of each function that is shown.

    *title* heads the names, and *counts* the column of calls, if there is to be one.
    """
    labels = dict(enumerate(names)) | {TRUNCATED: Label(TRUNCATED_SYMBOL.name)}
    rows = list(_walk(outline, key, labels))
    branches = [row.subject if isinstance(row.subject, Branch) else None for row in rows]
    times = [None if row.subject in outline.pinned else row.time for row in rows]
    calls = [f"{b.count:,}" if b and b not in outline.pinned else "" for b in branches]
    table = Layout(
        [
            Column("total", [duration(row.time) for row in rows], 0),
            percent_column(times, outline.whole, 1),
            Column("self", [duration(b.self_time) if b else "" for b in branches], 3),
            *([Column(counts, calls, 2)] if counts else []),
        ],
        style,
        title,
    )
    span = max(2, min(MAX_INDENTS, (table.room - 14) // 4 + 2))
    yield ""
    yield table.header
    for (*_, subject), values, guide in zip(rows, table.values, _guides(rows, span), strict=True):
        if isinstance(subject, str):
            yield values + table.remark(subject, guide)
        else:
            mark = RECURSIVE if subject.depth > 1 else ""
            if mark and table.room - len(guide) >= 30:
                mark += f" {subject.depth:,} deep"
            yield values + table.function(labels[subject.function], guide, mark)

    folded = f"{outline.folded:,} {'branch' if outline.folded == 1 else 'branches'}"
    if outline.limit:
        folded = f"The limit left out {folded}."
    else:
        folded = f"Folded: {folded} under {SMALL:.1%}. For more, give -n N or limit=N."
    recursive = any(branch and branch.depth > 1 for branch in branches)
    shown = {branch.function for branch in branches if branch}
    yield from table.footnotes(
        folded if outline.folded else "",
        f"{RECURSIVE} recursive: all levels on one line." if recursive else "",
        "+N stands for N levels of indentation." if any(r.level > span for r in rows) else "",
        *(legend for function, legend in legends.items() if function in shown),
    )


def _source_order(profile: ProfileData) -> Callable[[Branch], Any]:
    """Samples come in no order, but they know their lines."""
    functions, tree, by_line = profile.whole.functions, profile.whole.tree, profile.whole.lines
    if profile.info.by_line:
        places = {row: (symbol.file, symbol.line) for row, symbol in enumerate(functions.symbol)}
        return lambda branch: places.get(branch.function, ("", 0))
    first = calling_lines(tree, by_line) if tree and by_line else {}
    return lambda branch: min((first.get(row, 0), row) for row in branch.rows)


def _walk(
    outline: Outline, key: Callable[[Branch], Any] | None, labels: dict[int, Label]
) -> Iterator[Line]:
    def below(branch: Branch, level: int) -> list[Line]:
        """What comes directly under a branch, from the bottom up."""
        children = sorted(branch.children, key=key) if key else branch.children
        items: list[tuple[float, Branch | str]] = [(child.time, child) for child in children]
        time = sum(folded.time for folded in branch.folded)
        if branch.folded and time >= outline.small:
            items.append((time, f"… {len(branch.folded):,} more"))
        if not level:
            items += [(pinned.time, pinned) for pinned in outline.pinned]
        return [Line(level, not index, *item) for index, item in enumerate(reversed(items))]

    stack = below(outline.root, 0)
    while stack:
        line = stack.pop()
        branch = line.subject
        if isinstance(branch, Branch):
            stack += below(branch, line.level + 1)
            if branch.skipped:
                names = ", ".join(labels[f].name for f in outline.busiest(branch.skipped)[:3])
                line = line._replace(subject=f"⋮ {counted(len(branch.skipped), 'level')}: {names}")
        yield line


def _guides(rows: Sequence[Line], span: int) -> Iterator[str]:
    """The indentation of each line. After `span` levels it starts again from the left."""
    above: list[str] = []
    for level, last, _, _ in rows:
        if not level:
            yield ""
            continue
        del above[level - 1 :]
        dropped = (level - 1) // span * span
        yield (f"+{dropped} " if dropped else "") + "".join(above[dropped:]) + "├└"[last] + " "
        above.append("  " if last else "│ ")
