"""Naming a sampler's C frames, and putting them under the samples of running threads.

A sample of a running thread has Python frames only. Captures have C frames too, but come at the
kernel's tick: more rarely, and not at random. So samples alone decide how much time each Python
stack gets, and the captures of that stack decide how its time is shared among C functions.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ._identities import SiteNumberer
from ._symbols import Stamp, Symbols
from ._tables import BUILTIN_FILE, Site

NO_INDEX = 0xFFFFFFFF
UNKNOWN_CODE = "<unknown machine code>"

Node = tuple[int, int, int, int, int]  # parent, function, line or address, captures, samples
Line = tuple[int, int]  # function, line


class Library(NamedTuple):
    path: str  # as the kernel gives it; empty for code that is in no file
    stamp: Stamp


def add_c_frames(
    nodes: Sequence[Node], libraries: Mapping[int, Library], sites: dict[int, Site]
) -> tuple[list[Node], int]:
    """Return new nodes, and how many samples got no C frames. Adds C functions to *sites*."""
    namer, stacks = _Namer(libraries, sites), _Stacks()
    named: list[int] = []
    python_part: list[int] = []
    running = Counter[int]()
    of_stack = defaultdict[int, Counter[int]](Counter)
    of_line = defaultdict[Line, Counter[tuple[int, ...]]](Counter)
    for parent, function, line, captures, samples in nodes:
        if parent == NO_INDEX:
            stack = python = stacks.child(parent, function, line)
        elif function in libraries:
            stack = stacks.child(named[parent], namer.function_at(function, line), 0)
            python = python_part[parent]
        else:
            stack = stacks.child(named[parent], function, line)
            python = stacks.child(python_part[parent], function, line)
        named.append(stack)
        python_part.append(python)
        if stack == python and parent != NO_INDEX:
            running[stack] += samples
        else:
            stacks.samples[stack] += samples
        if captures and not stacks.is_root(python):
            of_stack[python][stack] += captures
            of_line[stacks.line(python)][stacks.innermost_c_functions(stack)] += captures

    python_only = 0
    for stack, samples in (+running).items():
        # A stack that was never captured borrows from others that end on the same line.
        weights = of_stack.get(stack) or {
            stacks.extend(stack, functions): captures
            for functions, captures in of_line[stacks.line(stack)].items()
        }
        python_only += 0 if weights else samples
        for target, share in _share_out(samples, weights or {stack: 1}, stack):
            stacks.samples[target] += share
    return stacks.nodes(), python_only


def _share_out(samples: int, weights: Mapping[int, int], seed: int) -> Iterator[tuple[int, int]]:
    """Whole numbers that add up. The seed varies the rounding, so that it favours nobody."""
    total = sum(weights.values())
    reached = total * (seed * 40503 % 65536) // 65536  # steps of the golden ratio
    given = 0
    for key, weight in weights.items():
        reached += samples * weight
        yield key, reached // total - given
        given = reached // total


class _Stacks:
    """A tree like the store's. C functions have negative numbers."""

    def __init__(self) -> None:
        self._steps: list[tuple[int, int, int]] = []
        self._places: dict[tuple[int, int, int], int] = {}
        self.samples = Counter[int]()

    def child(self, parent: int, function: int, line: int) -> int:
        step = parent, function, line
        if step not in self._places:
            self._places[step] = len(self._steps)
            self._steps.append(step)
        return self._places[step]

    def extend(self, stack: int, c_functions: Sequence[int]) -> int:
        for function in c_functions:
            stack = self.child(stack, function, 0)
        return stack

    def is_root(self, stack: int) -> bool:
        return self._steps[stack][0] == NO_INDEX

    def line(self, stack: int) -> Line:
        return self._steps[stack][1:]

    def innermost_c_functions(self, stack: int) -> tuple[int, ...]:
        functions = []
        while self._steps[stack][1] < 0:
            stack, function, _ = self._steps[stack]
            functions.append(function)
        return tuple(reversed(functions))

    def nodes(self) -> list[Node]:
        return [(*step, 0, self.samples[place]) for place, step in enumerate(self._steps)]


class _Namer:
    """Numbers the C functions, and gives each a site."""

    def __init__(self, libraries: Mapping[int, Library], sites: dict[int, Site]) -> None:
        self._libraries, self._sites = libraries, sites
        self._symbols = {key: Symbols(*library) for key, library in libraries.items()}
        self._numbers: dict[tuple[int, int], int] = {}
        self._distinct = SiteNumberer()

    def function_at(self, library: int, address: int) -> int:
        start, name = self._symbols[library].function_at(address)
        if (library, start) not in self._numbers:
            number = self._numbers[library, start] = -1 - len(self._numbers)
            path = self._libraries[library].path.removesuffix(" (deleted)")
            if path.startswith("[vdso"):
                path = "[vdso]"  # without the process's id
            name = name or (f"{os.path.basename(path)}+{start:#x}" if path else UNKNOWN_CODE)
            self._sites[number] = self._distinct(Site(name, path or BUILTIN_FILE, 0, name))
        return self._numbers[library, start]
