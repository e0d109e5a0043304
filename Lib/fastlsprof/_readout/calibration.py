"""What recording a call costs here and now, found by timing small loops with and without it.

This runs inside the first enable(), so it imports nothing that the program might.
"""

import sys
from time import perf_counter, thread_time
from types import FunctionType, SimpleNamespace

from fastlsprof._core import Profiler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence
    from typing import Any

    # For each kind of call: seconds inside the callee, and outside it.
    ByKind = dict[str, tuple[float, float]]
    Loops = dict[str, Callable[..., None]]

SECONDS_TO_SPEND = 0.012
LEAST_ROUNDS, MOST_ROUNDS = 3, 15
CALLS = 200
HITS = 2 * CALLS + 2  # of the lines of _no_call
WARM_UPS = 3
C_CALLEES = "builtin", "builtin method", "library class"


class Costs:
    """`calls` is what recording adds to each kind of call, and `line` to each hit of a line.

    Where the hook also slows all bytecode, `slowdown` is the factor, and `instruction` is the most
    seconds that it is taken to add to one instruction.
    """

    def __init__(
        self, calls: "ByKind", slowdown: float = 1.0, instruction: float = 0.0, line: float = 0.0
    ) -> None:
        self.calls, self.slowdown, self.instruction, self.line = calls, slowdown, instruction, line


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


def _in_a_library(function: "Callable[..., Any]") -> FunctionType:
    return FunctionType(function.__code__.replace(co_filename="<frozen library>"), {})


_library_function, _library_generator = _in_a_library(_function), _in_a_library(_generator)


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
    for value in _generator(values):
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


def _library(values: "Sequence[int]") -> None:
    total = 0
    for value in values:
        total += _library_function(value * value) % 1000


def _library_resume(values: "Sequence[int]") -> None:
    total = 0
    for value in _library_generator(values):
        total += value * value % 1000


def _library_class(values: "Sequence[int]") -> None:
    total = 0
    for value in values:
        total += SimpleNamespace() and value * value % 1000  # type: ignore[operator]


def _more_lines(values: "Sequence[int]") -> None:
    total = 0
    for value in values:
        square = value * value
        rest = square % 1000
        total += rest


class _Loop:
    """`lines` are its hits beyond those of _no_call, and `callee_lines` those in what it calls.

    It is timed only for a profiler that has the option which it `needs`.
    """

    def __init__(
        self,
        run: "Callable[..., None]",
        calls: int = CALLS,
        lines: int = 0,
        callee_lines: int = 0,
        needs: str = "",
    ) -> None:
        self.run, self.calls, self.needs = run, calls, needs
        self.lines, self.callee_lines = lines, callee_lines


LOOPS = {
    "none": _Loop(_no_call),
    "python": _Loop(_python, callee_lines=CALLS),
    "method": _Loop(_method, callee_lines=CALLS),
    "recursion": _Loop(_recursion, lines=1, callee_lines=4 * CALLS - 1),
    "callback": _Loop(_callback, callee_lines=CALLS),
    "resume": _Loop(_resume, CALLS + 1, callee_lines=2 * CALLS + 1),
    "builtin": _Loop(_builtin, 3 * CALLS),
    "builtin method": _Loop(_builtin_method),
    "library": _Loop(_library, needs="only"),
    "library resume": _Loop(_library_resume, CALLS + 1, needs="only"),
    "library class": _Loop(_library_class, needs="only"),
    "line": _Loop(_more_lines, lines=2 * CALLS, needs="lines"),
}
UNKNOWN = Costs(dict.fromkeys(LOOPS, (0.0, 0.0)))


class _Unmeasurable(Exception):
    pass


def costs(options: "dict[str, Any]", hidden: bool = False) -> Costs:
    """`options` are the keywords of Profiler that bear on its cost; `only` is true or false.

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
    keywords: dict[str, Any] = options | {"only": __name__ if options["only"] else None}
    profiler = Profiler(**keywords, threads="current", tree=True)
    loops = {kind: loop.run for kind, loop in LOOPS.items() if options.get(loop.needs, True)}
    values = tuple(range(CALLS))
    # Without builtins the hook is as a rule the frame evaluator, which leaves bytecode alone.
    slows_bytecode = sys.version_info < (3, 12) and (options["builtins"] or options["only"])
    rounds: list[Costs] = []
    deadline = perf_counter() + SECONDS_TO_SPEND
    while len(rounds) < LEAST_ROUNDS or (len(rounds) < MOST_ROUNDS and perf_counter() < deadline):
        plain = {kind: _time(loop, values, clock) * unit for kind, loop in loops.items()}
        rounds.append(_compare(plain, _record(profiler, loops, values, hidden), slows_bytecode))
    calls = {
        kind: (_median(r.calls[kind][0] for r in rounds), _median(r.calls[kind][1] for r in rounds))
        for kind in loops
    }
    others = zip(*((r.slowdown, r.instruction, r.line) for r in rounds), strict=True)
    return Costs(UNKNOWN.calls | calls, *map(_median, others))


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


def _run_twice(profiler: Profiler, loops: "Loops", values: "Sequence[int]") -> "dict[object, Any]":
    """Returns the entries as they were after the first run."""
    profiler.enable()  # again, because on 3.11 call_tracing() does not switch the hook back on
    for loop in loops.values():
        loop(values)
    warm: dict[object, Any] = {entry.code: entry for entry in profiler.getstats()}
    for loop in loops.values():
        loop(values)
    return warm


def _record(profiler: Profiler, loops: "Loops", values: "Sequence[int]", hidden: bool) -> "ByKind":
    """For each loop: the time in what it calls, and its own."""
    profiler.clear()
    profiler.enable()
    try:
        arguments = profiler, loops, values
        warm = sys.call_tracing(_run_twice, arguments) if hidden else _run_twice(*arguments)
    finally:
        profiler.disable()
    both = {entry.code: entry for entry in profiler.getstats()}
    times = {}
    for kind, loop in loops.items():
        if loop.__code__ not in warm:  # we are inside a trace function, where no events are sent
            raise _Unmeasurable
        before, after = warm[loop.__code__], both[loop.__code__]
        own = after.inlinetime - before.inlinetime
        times[kind] = after.totaltime - before.totaltime - own, own
    return times


def _compare(plain: "dict[str, float]", recorded: "ByKind", slows_bytecode: bool) -> Costs:
    """What a call costs unrecorded is no overhead. Caller and callee are left half of it each."""
    line = _line_cost(plain, recorded) if "line" in plain else 0.0
    before, after = plain["none"], recorded["none"][1] - line * HITS
    slowdown = after / before if slows_bytecode and 0 < before < after else 1.0
    calls: ByKind = {}
    for kind, (callee, own) in recorded.items():
        loop = LOOPS[kind]
        callee, own = callee - line * loop.callee_lines, own - line * (HITS + loop.lines)
        half = (plain[kind] - before) / 2
        callees_half = half if kind in C_CALLEES else half * slowdown
        added = max(0.0, callee + own - after - half * slowdown - callees_half)
        inside = min(max(0.0, callee - callees_half), added)
        if kind == "recursion":  # caller and callee share a row, so this loop cannot tell
            inside = min(calls["python"][0] * CALLS, added)
        calls[kind] = inside / loop.calls, (added - inside) / loop.calls
    # A look-up that has lost its specialisation can add as much as a whole turn of this loop.
    return Costs(calls, slowdown, before * (slowdown - 1) / CALLS, line)


def _line_cost(plain: "dict[str, float]", recorded: "ByKind") -> float:
    added = recorded["line"][1] - recorded["none"][1] - (plain["line"] - plain["none"])
    return max(0.0, added / LOOPS["line"].lines)


def _median(values: "Iterable[float]") -> float:
    ordered = sorted(values)
    return ordered[len(ordered) // 2]
