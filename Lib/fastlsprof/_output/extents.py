"""Where a function begins and ends in the text of its file."""

import re
from collections.abc import Sequence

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


def indentation(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def is_class(definition: int, text: Text) -> bool:
    """Whether what `extent_of` found is the body of a class."""
    return text.line(definition).split()[:1] == ["class"]
