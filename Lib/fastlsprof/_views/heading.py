"""What every view says before its figures."""

import math
from collections.abc import Iterator

from .._measures import ESTIMATES, measure_of
from .._names import clean
from .._overhead import OVERHEAD
from .._recording import ALL_THREADS, Recording
from .._tables import count_of
from .terminal import BOLD, YELLOW, Style
from .units import amounts, counted

NAMED_THREADS = 8


def totals(recording: Recording) -> str:
    whole, measure = recording._whole, measure_of(recording._info)
    if not whole.functions.site:
        return measure.nothing
    count = counted(count_of(whole), measure.noun)
    rows = counted(sum(site != OVERHEAD for site in whole.functions.site), measure.row)
    amount, _ = amounts(recording._info)
    kind = measure.kind and f" of {measure.kind}"
    return f"{amount(recording.total_time)}{kind} in {count} of {rows}"


def basis(recording: Recording, style: Style) -> Iterator[str]:
    """How the figures came about, or else what to do about having none."""
    measure = measure_of(recording._info)
    if not recording._whole.functions.site:
        if measure.advice:
            yield from style.prose(measure.advice, YELLOW)
    elif measure.basis:
        yield from style.prose(f"Times are estimates, from {measure.basis}.")
    elif recording._info.estimated:
        yield from style.prose(ESTIMATES)


def heading(recording: Recording, order: str, style: Style) -> Iterator[str]:
    subject = [recording._info.title, "" if recording.name == ALL_THREADS else recording.name]
    title = clean(", ".join(filter(None, subject)))
    text = totals(recording) + (f", {order}" if recording._whole.functions.site else "")
    yield from style.prose(f"{title}: {text}" if title else text[0].upper() + text[1:], BOLD)
    yield from basis(recording, style)
    if len(recording._parts) > 1:
        yield from style.prose(threads(recording))
    for note in recording._info.notes:
        yield from style.prose(clean(note), YELLOW)


def threads(recording: Recording) -> str:
    times = {part.name: math.fsum(part.functions.self_time) for part in recording._parts}
    busiest = sorted(times, key=times.__getitem__, reverse=True)[:NAMED_THREADS]
    amount, _ = amounts(recording._info)
    names = [f"{clean(name)} ({amount(times[name])})" for name in busiest]
    if len(times) > len(busiest):
        names.append(f"and {len(times) - len(busiest):,} more")
    return f"{len(times):,} threads, added up: {', '.join(names)}"
