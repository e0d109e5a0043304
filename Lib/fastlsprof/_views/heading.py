"""What every view says before its figures."""

import math
from collections.abc import Iterator

from .._names import clean
from .._recording import ALL_THREADS, Recording
from .terminal import BOLD, YELLOW, Style
from .units import counted, duration

NAMED_THREADS = 8


def totals(recording: Recording) -> str:
    functions = recording._whole.functions
    if not functions.site:
        return "no calls were recorded"
    calls, called = counted(sum(functions.calls), "call"), counted(len(functions.site), "function")
    kind = " of CPU time" if recording._info.clock == "cpu" else ""
    return f"{duration(recording.total_time)}{kind} in {calls} of {called}"


def heading(recording: Recording, order: str, style: Style) -> Iterator[str]:
    subject = [recording._info.title, "" if recording.name == ALL_THREADS else recording.name]
    title = clean(", ".join(filter(None, subject)))
    text = totals(recording) + (f", {order}" if recording._whole.functions.site else "")
    yield from style.prose(f"{title}: {text}" if title else text[0].upper() + text[1:], BOLD)
    if len(recording._parts) > 1:
        yield from style.prose(threads(recording))
    for note in recording._info.notes:
        yield from style.prose(clean(note), YELLOW)


def threads(recording: Recording) -> str:
    times = {part.name: math.fsum(part.functions.self_time) for part in recording._parts}
    busiest = sorted(times, key=times.__getitem__, reverse=True)[:NAMED_THREADS]
    names = [f"{clean(name)} ({duration(times[name])})" for name in busiest]
    if len(times) > len(busiest):
        names.append(f"and {len(times) - len(busiest):,} more")
    return f"{len(times):,} threads, added up: {', '.join(names)}"
