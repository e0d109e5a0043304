"""What recording a call costs here and now, found by timing small loops with and without it.

This runs inside the first enable(), so it imports nothing that the program might.
"""

import sys
from time import perf_counter, thread_time

from fastlsprof._core import Profiler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence
    from typing import Any

    # For each kind of call: seconds inside the callee, and outside it.
    ByKind = dict[str, tuple[float, float]]

SECONDS_TO_SPEND = 0.012
LEAST_ROUNDS, MOST_ROUNDS = 3, 15
CALLS = 200
WARM_UPS = 3
C_CALLEES = "builtin", "builtin method"


class Costs:
    """`calls` is what recording adds to each kind of call.

    Where the hook also slows all bytecode, `slowdown` is the factor, and `instruction` is the most
    seconds that it is taken to add to one instruction.
    """

    def __init__(self, calls: "ByKind", slowdown: float = 1.0, instruction: float = 0.0) -> None:
        self.calls, self.slowdown, self.instruction = calls, slowdown, instruction


_known: dict[object, Costs] = {}


def _function(value: int) -> int:
    return value


class _Holder:
    def __init__(self) -> None:
        self.value = 12345

    def get(self, value: int) -> int:
        return self.value


_HOLDER = _Holder()


def _split(calls: int) -> None:
    """Makes that many calls, its own included, in an uneven tree."""
    left = calls // 3
    if left > 0:
        _split(left)
    if calls > left + 1:
        _split(calls - left - 1)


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


def _method(values: "Sequence[int]") -> None:
    total, holder = 0, _HOLDER
    for value in values:
        total += holder.get(value * value) % 1000


def _recursion(values: "Sequence[int]") -> None:
    total = 0
    for value in values:
        total += value * value % 1000
    _split(CALLS)


def _callback(values: "Sequence[int]") -> None:
    total = 0
    for value in map(_function, values):
        total += value * value % 1000


def _resume(values: "Sequence[int]") -> None:
    total = 0
    for value in _generator(values[1:]):  # its last resume yields nothing
        total += value * value % 1000


def _builtin(values: "Sequence[int]") -> None:
    """The interpreter has a different short cut for each of the three, which a hook takes away."""
    total = 0
    for value in values:
        total += max(abs(value * value), len(values)) % 1000


def _builtin_method(values: "Sequence[int]") -> None:
    total = 0
    for value in values:
        total += (value * value).conjugate() % 1000


LOOPS = {
    "none": _no_call,
    "python": _python,
    "method": _method,
    "recursion": _recursion,
    "callback": _callback,
    "resume": _resume,
    "builtin": _builtin,
    "builtin method": _builtin_method,
}
CALLS_IN_A_TURN = {"builtin": 3}
UNKNOWN = Costs(dict.fromkeys(LOOPS, (0.0, 0.0)))


class _Unmeasurable(Exception):
    pass


def costs(options: "dict[str, Any]", hidden: bool = False) -> Costs:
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


def _measure(options: "dict[str, Any]", hidden: bool) -> Costs:
    timer, unit = options["timer"], options["timeunit"] or 1.0
    clock = timer or (thread_time if options["clock"] == "cpu" else perf_counter)
    profiler = Profiler(**options, threads="current", tree=True)
    values = tuple(range(CALLS))
    # Without builtins the hook is as a rule the frame evaluator, which leaves bytecode alone.
    slows_bytecode = sys.version_info < (3, 12) and options["builtins"]
    rounds: list[Costs] = []
    deadline = perf_counter() + SECONDS_TO_SPEND
    while len(rounds) < LEAST_ROUNDS or (len(rounds) < MOST_ROUNDS and perf_counter() < deadline):
        plain = {kind: _time(loop, values, clock) * unit for kind, loop in LOOPS.items()}
        rounds.append(_compare(plain, _record(profiler, values, hidden), slows_bytecode))
    calls = {
        kind: (_median(r.calls[kind][0] for r in rounds), _median(r.calls[kind][1] for r in rounds))
        for kind in LOOPS
    }
    return Costs(calls, _median(r.slowdown for r in rounds), _median(r.instruction for r in rounds))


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


def _record(profiler: Profiler, values: "Sequence[int]", hidden: bool) -> "ByKind":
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


def _compare(plain: "dict[str, float]", recorded: "ByKind", slows_bytecode: bool) -> Costs:
    """What a call costs unrecorded is no overhead. Caller and callee are left half of it each."""
    before, after = plain["none"], recorded["none"][1]
    slowdown = after / before if slows_bytecode and 0 < before < after else 1.0
    calls: ByKind = {}
    for kind, (callee, own) in recorded.items():
        half = (plain[kind] - before) / 2
        callees_half = half if kind in C_CALLEES else half * slowdown
        added = max(0.0, callee + own - after - half * slowdown - callees_half)
        inside = min(max(0.0, callee - callees_half), added)
        if kind == "recursion":  # caller and callee share a row, so this loop cannot tell
            inside = min(calls["python"][0] * CALLS, added)
        count = CALLS * CALLS_IN_A_TURN.get(kind, 1)
        calls[kind] = inside / count, (added - inside) / count
    # A look-up that has lost its specialisation can add as much as a whole turn of this loop.
    return Costs(calls, slowdown, before * (slowdown - 1) / CALLS)


def _median(values: "Iterable[float]") -> float:
    ordered = sorted(values)
    return ordered[len(ordered) // 2]
