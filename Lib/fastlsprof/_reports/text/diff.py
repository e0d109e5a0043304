"""What changed between two profiles."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from fastlsprof._model.data import TICKS
from fastlsprof._model.symbols import OVERHEAD
from fastlsprof._model.tables import count_of
from fastlsprof._os.terminal import BOLD, DIM, GREEN, PLAIN, RED, UNWRAPPED, YELLOW, Style
from fastlsprof._reports.measures import measure_of
from fastlsprof._reports.names import clean

from .changes import Change, Comparison, difference
from .heading import remarks, totals
from .labels import Label
from .table import Column, Table
from .units import Amount, amounts, counted, duration, growth, left_out, signed

_OVERHEAD = Label(OVERHEAD.name)


class Section(NamedTuple):
    title: str
    labels: list[Label]
    columns: list[Column]
    subject: str  # the title of the labels
    left_out: str


def lines(comparison: Comparison, limit: int | None, style: Style) -> Iterator[str]:
    yield from summary(comparison, style)
    for section in sections(comparison, limit):
        table = Table(section.columns, style, section.subject)
        yield ""
        yield style.paint(section.title, BOLD)
        yield table.header
        for label, figures in zip(section.labels, table.figures, strict=True):
            yield figures + table.function(label)
        if section.left_out:
            yield from style.prose(section.left_out, DIM)


def summary(comparison: Comparison, style: Style = UNWRAPPED) -> Iterator[str]:
    old, new, exact = comparison.old, comparison.new, comparison.exact
    own, _ = _amounts(comparison)
    for side, profile in ("Old", old), ("New", new):
        title = clean(profile.info.title)
        yield from style.prose(f"{side}: {totals(profile)}" + (title and f" ({title})"))
        yield from remarks(profile, style, DIM)
    was, now = measure_of(old.info), measure_of(new.info)
    if was.noun != now.noun:
        yield from style.prose("Only one was sampled, so only times are compared.", YELLOW)
    if old.info.by_line != new.info.by_line:
        yield from style.prose("Only one has a row for each line, so rows match badly.", YELLOW)
    if old.info.clock != new.info.clock:
        clocks = clean(f"{old.info.clock}, then {new.info.clock}")
        advice = "compare only calls" if exact else "the times may not be comparable"
        yield from style.prose(f"The clocks differ ({clocks}), so {advice}.", YELLOW)
    if _with_awaits(comparison) == 1:
        yield from style.prose("Only one has suspended times, so those are not compared.", YELLOW)
    time = difference(old.total_time, new.total_time)
    relative = growth(old.total_time, new.total_time) if time else ""
    change = signed(own, time) + (relative and f" ({relative})")
    if was.noun == now.noun:
        count = count_of(new.whole) - count_of(old.whole)
        sign = "+" if count > 0 else "-" if count else ""
        change += f", {sign}{counted(abs(count), now.noun)}"
    yield from style.prose(f"Change: {change}", BOLD)
    if not any(sections(comparison, 1)):
        yield from style.prose(f"No {now.row} changed in time{' or in calls' if exact else ''}.")


def sections(comparison: Comparison, limit: int | None) -> Iterator[Section]:
    """The lists that are not empty."""
    own, total = _amounts(comparison)
    was, now = measure_of(comparison.old.info), measure_of(comparison.new.info)
    exact, with_awaits = comparison.exact, _with_awaits(comparison)
    changes = sorted(comparison.changes, key=lambda c: (-abs(c.time), -abs(c.total_time), c.label))
    # A change in samples is the change in time over again.
    recounted = [c for c in changes if exact and c.calls and c.old.present and c.new.present]
    recounted.sort(key=lambda c: -abs(c.calls))
    waits = [c for c in changes if c.suspended_time] if with_awaits == 2 else []
    waits.sort(key=lambda c: -abs(c.suspended_time))
    appeared = [c for c in changes if not c.old.present]
    vanished = [c for c in changes if not c.new.present]
    retimed = [c for c in changes if c.time or c.total_time]
    lists = [
        ("Changes in self time", retimed, partial(_time_columns, own, total)),
        ("Changes in suspended time", waits, partial(_columns_of, "suspended_time", duration)),
        (f"Changes in {now.counts}", recounted, partial(_columns_of, "calls", "{:,}".format)),
        (f"New {now.row}s", appeared, partial(_lone_columns, own, total, now.counts)),
        (f"Vanished {was.row}s", vanished, partial(_lone_columns, own, total, was.counts)),
    ]
    for title, every, columns in lists:
        if not every:
            continue
        shown = [c for c in every if c.label != _OVERHEAD][:limit]
        shown += [c for c in every if c.label == _OVERHEAD]
        rest = left_out(len(every) - len(shown), now.row)
        yield Section(title, [c.label for c in shown], columns(shown), now.subject, rest)


def _amounts(comparison: Comparison) -> tuple[Amount, Amount]:
    old, new = comparison.old.info, comparison.new.info
    return amounts(old if old.kind == TICKS else new)


def _with_awaits(comparison: Comparison) -> int:
    return sum(side.profile.whole.functions.suspended_time is not None for side in comparison.sides)


def _tints(changes: Sequence[float]) -> list[str]:
    return [RED if change > 0 else GREEN if change < 0 else PLAIN for change in changes]


def _time_columns(own: Amount, total: Amount, changes: Sequence[Change]) -> list[Column]:
    def relative(change: Change) -> str:
        if change.old.present and change.new.present:
            return growth(change.old.self_time, change.new.self_time) if change.time else ""
        return "new" if change.new.present else "gone"

    times = [c.time for c in changes]
    return [
        Column("change", [signed(own, time) for time in times], 0, _tints(times)),
        Column("%", list(map(relative, changes)), 1),
        Column("old", [own(c.old.self_time) if c.old.present else "" for c in changes], 3),
        Column("new", [own(c.new.self_time) if c.new.present else "" for c in changes], 2),
        Column("in total", [signed(total, c.total_time) for c in changes], 4),
    ]


def _columns_of(field: str, amount: Amount, changes: Sequence[Change]) -> list[Column]:
    olds, news = [getattr(c.old, field) for c in changes], [getattr(c.new, field) for c in changes]
    differences = [getattr(c, field) for c in changes]
    return [
        Column("change", [signed(amount, each) for each in differences], 0, _tints(differences)),
        Column("%", list(map(growth, olds, news)), 1),
        Column("old", list(map(amount, olds)), 3),
        Column("new", list(map(amount, news)), 2),
    ]


def _lone_columns(
    own: Amount, total: Amount, counts: str, changes: Sequence[Change]
) -> list[Column]:
    sides = [c.new if c.new.present else c.old for c in changes]
    return [
        Column("self", [own(side.self_time) for side in sides], 0),
        Column("total", [total(side.total_time) for side in sides], 2),
        Column(counts, [f"{side.calls:,}" for side in sides], 1),
    ]
