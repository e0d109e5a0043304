"""A program of one's own and a library for it, with a clock that only they move."""

import textwrap

import fastlsprof
from support import Clock

APP = "/project/app.py"
LIBRARY = """
import functools, types
def inner(): clock.now += 5
def helper(depth=0):
    clock.now += 2; inner(); len("")
    if depth: helper(depth - 1)
def each(function): clock.now += 1; helper(); function(); function()
def fail(): clock.now += 4; raise KeyError
def items():
    for _ in range(2): clock.now += 3; yield inner()
def hands_out(): return (inner() for _ in range(2))
@functools.lru_cache
def cached(key): clock.now += 6
@types.coroutine
def pause(): clock.now += 1; yield
async def fetch(): clock.now += 2; await pause()
class Table:
    def __init__(self): clock.now += 7; inner()
    def __getitem__(self, key): helper()
    def __call__(self): clock.now += 8
    def method(self): helper()
    @property
    def size(self): helper()
"""


def load(source, clock=None):
    """The globals of a program, with the library's names. Line 1 is the source's first."""
    names = {"clock": clock or Clock(), "__name__": "library"}
    exec(compile(LIBRARY, "/installed/library.py", "exec"), names)
    names = {**names, "__name__": "app"}
    exec(compile(textwrap.dedent(source).lstrip("\n"), APP, "exec"), names)
    return names


def record(source, **options):
    """The recording of the program's main()."""
    names = load(source)
    profile = fastlsprof.Profile(names["clock"], 1.0, **{"only": APP, **options})
    profile.runcall(names["main"])
    return profile.recording()


def by_name(recording):
    """Calls, self time and total time."""
    return {f.name: (f.calls, f.self_time, f.total_time) for f in recording.functions}


def lines_of(recording, file=APP):
    """Hits, self time and total time, by function and line."""
    track = recording._data.whole
    symbols = track.functions.symbol
    return {
        (symbols[function].plain_name, line): tuple(values)
        for function, line, *values in track.hits.rows(
            "function", "line", "hits", "self_time", "total_time"
        )
        if symbols[function].file == file
    }
