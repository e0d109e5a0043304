"""The small programs that the calibration times.

An event costs more beyond line 256 of a file or byte 256 of a function. So this file must stay
shorter than that, and only _far is a longer function.
"""

from types import FunctionType, SimpleNamespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import Any

CALLS = 200
HITS = 2 * CALLS + 2  # of the lines of _no_call
COPIES = 16  # of each of the _STEPS


def _function(value: int) -> int:
    return value


class _Holder:
    def __init__(self) -> None:
        self.value = 12345

    def get(self, value: int) -> int:
        return self.value


class _Subclass(_Holder):
    def get(self, value: int) -> int:
        return super().get(value)


_HOLDER, _OF_SUBCLASS = _Holder(), _Subclass()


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


def _constructor(values: "Sequence[int]") -> None:
    total = 0
    for value in values:
        total += _Holder() and value * value % 1000  # type: ignore[operator]


def _class(values: "Sequence[int]") -> None:
    total = 0
    for value in values:
        total += int(value * value) % 1000


def _super(values: "Sequence[int]") -> None:
    total, holder = 0, _OF_SUBCLASS
    for value in values:
        total += holder.get(value * value) % 1000


def _far(values: "Sequence[int]") -> None:
    """_builtin_method, behind bytecode that does not run."""
    total = 0 if values else CALLS.real.real.real.real.real.real.real.real.real.real.real.real
    for value in values:
        total += (value * value).conjugate() % 1000


def _read(text: str, table: "dict[str, int]") -> object:
    key = text[1:3] if text[0] in "ab" else text
    return _function(table.get(key, 0) + len(text)), _HOLDER.get(1)


def _test(text: str, table: "dict[str, int]") -> object:
    found = isinstance(text, str) and text in table
    return _HOLDER.get(found), text.startswith("a"), _function(_HOLDER.value)


def _build(text: str, table: "dict[str, int]") -> object:
    parts = [text, f"{text}:", _function(1)]
    return parts.count(_HOLDER.get(len(table))) or {text: parts}


def _count(text: str, table: "dict[str, int]") -> object:
    first, second = _HOLDER.get(table["ab"] + 1), text.lower()
    return getattr(_HOLDER, second, None) is None and _function(first) < 3


_STEPS = [
    FunctionType(step.__code__.replace(), globals())
    for step in (_read, _test, _build, _count) * COPIES
]
_TEXTS, _TABLE = ("ab", "Order", "bridge", "x", "about"), {"ab": 1, "ri": 2, "x": 3}
_WORK = [
    (_STEPS[turn**2 % 1009 % len(_STEPS)], _TEXTS[turn**3 % 1013 % 5]) for turn in range(CALLS)
]


def _wide(values: "Sequence[int]") -> None:
    """Many functions of everyday code in no order, which caches and predictors serve less well."""
    table = _TABLE
    for step, text in _WORK:
        step(text, table)


def _more_lines(values: "Sequence[int]") -> None:
    total = 0
    for value in values:
        square = value * value
        rest = square % 1000
        total += rest


class _Loop:
    """`lines` are its hits beyond those of _no_call, and `callee_lines` those in what it calls.

    It is timed only for a profiler that has the option which it `needs`. What it measures comes on
    top of the cost of the calls that it makes `besides`.
    """

    def __init__(
        self,
        run: "Callable[..., None]",
        calls: int = CALLS,
        lines: int = 0,
        callee_lines: int = 0,
        needs: str = "",
        besides: "dict[str, int] | None" = None,
    ) -> None:
        self.run, self.calls, self.needs = run, calls, needs
        self.lines, self.callee_lines, self.besides = lines, callee_lines, besides or {}


WIDTH = 5 * len(_STEPS)  # the nodes of _wide's tree
_IN_WIDE = {"python": 2 * CALLS, "method": CALLS, "builtin": CALLS, "builtin method": CALLS}
LOOPS = {
    "none": _Loop(_no_call),
    "python": _Loop(_python, callee_lines=CALLS),
    "method": _Loop(_method, callee_lines=CALLS),
    "recursion": _Loop(_recursion, lines=1, callee_lines=4 * CALLS - 1),
    "callback": _Loop(_callback, callee_lines=CALLS),
    "resume": _Loop(_resume, CALLS + 1, callee_lines=2 * CALLS + 1),
    "builtin": _Loop(_builtin, 3 * CALLS),
    "builtin method": _Loop(_builtin_method),
    "constructor": _Loop(_constructor, callee_lines=CALLS),
    "class": _Loop(_class, needs="monitoring"),
    "super": _Loop(_super, CALLS, 0, 2 * CALLS, "monitoring", {"method": 2 * CALLS}),
    "far": _Loop(_far, 2 * CALLS, 0, 0, "monitoring", {"builtin method": CALLS}),
    "wide": _Loop(_wide, 5 * CALLS, 0, 4 * CALLS, "monitoring", _IN_WIDE),
    "library": _Loop(_library, needs="only"),
    "library resume": _Loop(_library_resume, CALLS + 1, needs="only"),
    "library class": _Loop(_library_class, needs="only"),
    "line": _Loop(_more_lines, lines=2 * CALLS, needs="lines"),
}
