"""Telling -mpkg, a module as python takes it, from -mstime, which is -m -s time as in cProfile."""

import os
from importlib.machinery import PathFinder
from importlib.util import find_spec

from fastlsprof._reports.text.sorting import WORDING, from_pstats


def is_module(text: str) -> bool:
    """Whether *text*, which follows -m in one word, names a module and not more options."""
    options = text.lstrip("m")
    letter, value = options[:1], options[1:]
    if not value:
        return letter not in ("", "h", "n", "o", "s")
    if letter == "s":
        return value not in WORDING and not from_pstats(value)
    if letter == "n":
        return not value.lstrip("+-")[:1].isdecimal()
    if letter == "o":  # Any text can name a file.
        top = text.partition(".")[0]
        return top.isidentifier() and bool(
            PathFinder.find_spec(top, [os.getcwd()]) or find_spec(top)
        )
    return True
