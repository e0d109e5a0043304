"""The program that the instructions suite runs under callgrind."""

import gc
import os
from contextlib import nullcontext
from itertools import product, repeat

from .profilers import PROFILERS

# Nothing else calls this C function, so callgrind is told to write its counts out at each call.
MARK = "getppid"
SHORT, LONG = 1000, 2000


def _function():
    pass


def _generator(count):
    for _ in repeat(None, count):
        yield


def python_call(count):
    for _ in repeat(None, count):
        _function()


def builtin_call(count):
    for _ in repeat(None, count):
        len("")


def method_call(count):
    for _ in repeat(None, count):
        "".isascii()


def resume(count):
    for _ in _generator(count):
        pass


LOOPS = {
    "Python call": python_call,
    "builtin call": builtin_call,
    "method call": method_call,
    "resume": resume,
}
COLUMNS = {
    "plain": nullcontext,
    **{name: PROFILERS[name] for name in ("cProfile", "floor", "fastlsprof", "fastlsprof-tree")},
}
CASES = list(product(COLUMNS, LOOPS))


def main():
    """Each case leaves three counts: all that came before it, its short loop and its long one."""
    gc.disable()
    for column, kind in CASES:
        with COLUMNS[column]():
            # The first two rounds warm up the loop, and this code around it.
            for mark in os.getpid, os.getpid, getattr(os, MARK):
                mark()
                for count in SHORT, LONG:
                    LOOPS[kind](count)
                    mark()


if __name__ == "__main__":
    main()
