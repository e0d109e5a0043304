"""Where a function begins and ends in the text of its file."""

import math
import re
from collections.abc import Iterator, Sequence

from fastlsprof._model.symbols import Symbol

from .sources import Text

_DEFINITION = re.compile(r"\s*(async\s+def|def|class)\s")


def extent_of(symbol: Symbol, ran: Sequence[int], text: Text) -> tuple[range, int]:
    """The lines of a function, and the one with its `def` or `class`, which is 0 for a module.

    *ran* has the numbers of the lines that ran, in order. Decorators may come before the `def`.
    """
    first, last = max(1, min(symbol.line, ran[0])), ran[-1]
    if symbol.plain_name == "<module>":
        return range(1, len(text.lines) + 1), 0
    if symbol.plain_name.startswith("<"):
        return range(first, last + 1), first
    definition = next((n for n in range(first, last + 1) if _DEFINITION.match(text.line(n))), first)
    depth = indentation(text.line(definition))
    for number in range(last + 1, len(text.lines) + 1):
        if line := text.line(number):
            if indentation(line) <= depth:
                break
            last = number
    return range(first, last + 1), definition


def without_inner_bodies(extent: range, definition: int, text: Text) -> Iterator[int]:
    """The lines of a function, less those inside the functions and classes that it defines."""
    inner_depth = math.inf
    for number in range(extent.start, min(extent.stop, len(text.lines) + 1)):
        line = text.line(number)
        if inner_depth == math.inf or (line and indentation(line) <= inner_depth):
            is_inner = number > definition and _DEFINITION.match(line)
            inner_depth = indentation(line) if is_inner else math.inf
            yield number


def indentation(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def is_class(definition: int, text: Text) -> bool:
    """Whether what `extent_of` found is the body of a class."""
    return text.line(definition).split()[:1] == ["class"]
