"""What recording a call costs here and now, found by timing small loops with and without it.

This runs inside the first enable(), so it imports nothing that the program might.
"""

import sys
from time import perf_counter, thread_time

from ._core import Profiler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import Any

    # For each kind of call: the seconds added inside the callee, and outside it.
    Costs = dict[str, tuple[float, float]]

SECONDS_TO_SPEND = 0.008
LEAST_ROUNDS, MOST_ROUNDS = 3, 9
CALLS = 200
WARM_UPS = 3

_known: "dict[object, Costs]" = {}


def _function(value: int) -> int:
    return value


def _generator(values: "Sequence[int]") -> "Iterator[int]":
    for value in values:  # noqa: UP028 (this is the form to be timed)
        yield value


# Each loop does the same arithmetic beside its calls. Part of an event's cost is that the CPU can
# no longer overlap the work before it with the work after, and an empty loop would not show that.


def _no_call(values: "Sequence[int]") -> None:
    total = 0
    for value in values:
        total += value * value % 1000


def _python(values: "Sequence[int]") -> None:
    total = 0
    for value in values:
        total += _function(value * value) % 1000


def _callback(values: "Sequence[int]") -> None:
    total = 0
    for value in map(_function, values):
        total += value * value % 1000


def _resume(values: "Sequence[int]") -> None:
    total = 0
    for value in _generator(values[1:]):  # its last resume yields nothing
        total += value * value % 1000


def _builtin(values: "Sequence[int]") -> None:
    total = 0
    for value in values:
        total += abs(value * value) % 1000


def _method(values: "Sequence[int]") -> None:
    total = 0
    for value in values:
        total += (value * value).conjugate() % 1000


LOOPS = {
    "none": _no_call,
    "python": _python,
    "callback": _callback,
    "resume": _resume,
    "builtin": _builtin,
    "method": _method,
}
UNKNOWN = dict.fromkeys(LOOPS, (0.0, 0.0))


class _Unmeasurable(Exception):
    pass


def costs(options: "dict[str, Any]", hidden: bool = False) -> "Costs":
    """`options` are the keywords of Profiler that bear on its cost.

    `hidden` says that this thread's events are held back, because another profiler is running.
    """
    try:
        if options["timer"] is not None:  # what it costs may change, and it must not be kept alive
            return _measure(options, hidden)
        key = *options.values(), hidden, sys.gettrace() is None  # other hooks change the costs
        if key not in _known:
            _known[key] = _measure(options, hidden)
        return _known[key]
    except _Unmeasurable:
        return UNKNOWN


def _measure(options: "dict[str, Any]", hidden: bool) -> "Costs":
    timer, unit = options["timer"], options["timeunit"] or 1.0
    clock = timer or (thread_time if options["clock"] == "cpu" else perf_counter)
    profiler = Profiler(**options, threads="current", tree=True)
    values = tuple(range(CALLS))
    rounds: list[Costs] = []
    deadline = perf_counter() + SECONDS_TO_SPEND
    while len(rounds) < LEAST_ROUNDS or (len(rounds) < MOST_ROUNDS and perf_counter() < deadline):
        plain = {kind: _time(loop, values, clock) * unit for kind, loop in LOOPS.items()}
        rounds.append(_compare(plain, _record(profiler, values, hidden)))
    return {
        kind: (_median([r[kind][0] for r in rounds]), _median([r[kind][1] for r in rounds]))
        for kind in rounds[0]
    }


def _time(
    loop: "Callable[..., None]", values: "Sequence[int]", clock: "Callable[[], Any]"
) -> float:
    for _ in range(WARM_UPS):
        loop(values)  # switching the hook has undone the interpreter's specialisation
    try:
        start = clock()
        loop(values)
        elapsed = float(clock() - start)
    except Exception as error:  # the profiler reports a failing timer, and the program runs on
        raise _Unmeasurable from error
    if not abs(elapsed) < float("inf"):
        raise _Unmeasurable
    return elapsed


def _run_twice(profiler: Profiler, values: "Sequence[int]") -> "dict[object, Any]":
    """Returns the entries as they were after the first run."""
    profiler.enable()  # again, because on 3.11 call_tracing() does not switch the hook back on
    for loop in LOOPS.values():
        loop(values)
    warm: dict[object, Any] = {entry.code: entry for entry in profiler.getstats()}
    for loop in LOOPS.values():
        loop(values)
    return warm


def _record(profiler: Profiler, values: "Sequence[int]", hidden: bool) -> "Costs":
    """For each loop: the time in what it calls, and its own."""
    profiler.clear()
    profiler.enable()
    try:
        arguments = profiler, values
        warm = sys.call_tracing(_run_twice, arguments) if hidden else _run_twice(*arguments)
    finally:
        profiler.disable()
    both = {entry.code: entry for entry in profiler.getstats()}
    times = {}
    for kind, loop in LOOPS.items():
        if loop.__code__ not in warm:  # we are inside a trace function, where no events are sent
            raise _Unmeasurable
        before, after = warm[loop.__code__], both[loop.__code__]
        own = after.inlinetime - before.inlinetime
        times[kind] = after.totaltime - before.totaltime - own, own
    return times


def _compare(plain: "dict[str, float]", recorded: "Costs") -> "Costs":
    """What a call costs unrecorded is no overhead. Caller and callee are left half of it each."""
    found = {}
    for kind, (callee, own) in recorded.items():
        share = (plain[kind] - plain["none"]) / 2
        added = max(0.0, callee + own - recorded["none"][1] - 2 * share)
        inside = min(max(0.0, callee - share), added)
        found[kind] = inside / CALLS, (added - inside) / CALLS
    return found


def _median(values: list[float]) -> float:
    return sorted(values)[len(values) // 2]
