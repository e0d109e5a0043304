"""Samples land on the right function and line. The interpreter's own frames are the reference."""

import asyncio
import ctypes
import hashlib
import itertools
import json
import re
import sys
import threading
import time

import pytest

import fastlsprof
from support import PATIENCE
from support.sampled import has, needs_sampling, new_sampler, parked, read, read_when, stacks
from support.systems import WINDOWS

pytestmark = needs_sampling


def line_by_co_lines(frame):
    [line] = [line for start, end, line in frame.f_code.co_lines() if start <= frame.f_lasti < end]
    return line


class Probe:
    """Each call samples its own thread, and compares the stacks with the real one."""

    def __init__(self):
        self.calls = 0

    def __call__(self, *_):
        expected, frame = [], sys._getframe(1)
        while frame:
            code = frame.f_code
            expected.insert(0, (code.co_qualname, code.co_filename, line_by_co_lines(frame)))
            frame = frame.f_back
        recording = read_when(new_sampler(threads="current"), has("nap", 1))
        found = {stack[:-3] for stack in stacks(recording) if stack[-1][0] == "nap"}
        assert found == {tuple(expected)}
        self.calls += 1
        return 1


PROGRAMS = {
    "branches": "for i in range(3):\n  if i:\n    probe()\n  else:\n\n    probe()",
    "backward lines": "max(\n  probe(),\n  probe(\n    probe(),\n  ),\n)",
    "far lines": "probe()" + "\n" * 70_000 + "probe(" + "\n" * 5000 + "probe())",
    "far columns": "x = [" + "0, " * 100 + "probe(), probe()]",
    "long code": "x = 1\n" * 3000 + "probe()",
    "handlers": "try:\n  1 / 0\nexcept Exception:\n  probe()\nfinally:\n  probe()",
    "with": "class C:\n  __enter__ = __exit__ = lambda *_: probe()\nwith C():\n  probe()",
    "class body": "@probe\nclass C:\n  probe()",
    "comprehensions": "[probe()\n for _ in 'a'\n if probe()]\nsum(probe()\n for _ in 'ab')",
    "callback from C": "sorted('ab', key=lambda _:\n  probe())",
    "closure": "def f(x):\n  def g():\n    probe(x)\n  g()\nf(1)",
    "specialised": (
        "class C:\n  def __init__(self, i):\n    if i == 99:\n      probe()\n"
        "  @property\n  def p(self):\n    return i == 99 and probe()\n"
        "for i in range(100):\n  C(i).p"
    ),
    "generators": (
        "def inner():\n  yield probe()\n  yield probe()\n"
        "def outer():\n  yield from inner()\n  probe()\n"
        "for _ in outer():\n  probe()"
    ),
    "throw": (
        "def g():\n  try:\n    yield\n  except KeyError:\n    yield probe()\n"
        "it = g()\nnext(it)\nit.throw(KeyError)"
    ),
    "coroutines": (
        "async def inner():\n  await asyncio.sleep(0)\n  yield probe()\n"
        "async def outer():\n  async for _ in inner():\n    probe()\n"
        "asyncio.run(outer())"
    ),
    "several chunks": "def f(n):\n  return f(n - 1) if n else probe()\nf(400)",
}


@pytest.mark.parametrize("source", PROGRAMS.values(), ids=PROGRAMS)
def test_the_stack_and_its_lines_are_the_interpreters(source):
    probe = Probe()
    exec(compile(source, "program.py", "exec"), {"probe": probe, "asyncio": asyncio})
    assert probe.calls >= 1


class Text(str):
    pass


@pytest.mark.parametrize(
    "name",
    ["", "é", "函数", "🐍", "a\0b\n", "\udc80", "<b>;", "x" * 4096, Text("sub")],
    ids=lambda name: ascii(name[:4]),
)
def test_odd_names(name):
    probe = Probe()
    code = compile("probe()", "", "exec")
    exec(code.replace(co_name=name, co_qualname=name, co_filename=name), {"probe": probe})
    assert probe.calls == 1


def bytecode():
    for n in range(100_000):
        n = n * n + n


def c_with_the_gil():
    numbers = range(300_000)
    sum(numbers)


def c_without_the_gil():
    data = bytes(1 << 16)
    hashlib.pbkdf2_hmac("sha256", data, b"", 10_000)


def asleep_with_the_gil():
    sleep = ctypes.PyDLL("kernel32").Sleep if WINDOWS else ctypes.pythonapi.usleep
    sleep(5 if WINDOWS else 5000)


def asleep():
    seconds = 0.005
    time.sleep(seconds)


@pytest.mark.parametrize(
    ("work", "clock"),
    [
        *((work, "cpu") for work in (bytecode, c_with_the_gil, c_without_the_gil)),
        *((work, "wall") for work in (bytecode, c_with_the_gil, c_without_the_gil)),
        (asleep_with_the_gil, "wall"),
        (asleep, "wall"),
    ],
)
def test_each_kind_of_work_is_found_on_its_line(work, clock):
    busy_line = work.__name__, __file__, work.__code__.co_firstlineno + 2

    def often_seen(recording):  # how often, beside the other lines, is for the benchmark to say
        return sum(n for stack, n in stacks(recording).items() if stack[-1] == busy_line) >= 50

    read_when(new_sampler(clock=clock, threads="current"), often_seen, work)


def test_a_stack_that_is_too_deep_keeps_its_innermost_frames():
    def descend(stay, depth=3000):
        return descend(stay, depth - 1) if depth else stay()

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(5000)
    try:
        with parked("deep", route=descend):
            recording = read_when(new_sampler(), has("park"))
    finally:
        sys.setrecursionlimit(limit)
    [thread] = [thread for thread in recording.threads if thread.name == "deep"]
    for stack in stacks(thread):
        names = [name for name, _, _ in stack]
        assert (names[0], len(names)) == ("<deeper frames>", 1 + 2048) and "park" in names[-5:]


def test_code_that_was_freed_keeps_its_name_when_its_address_is_used_again():
    template = compile("visit()", "generated.py", "exec")
    addresses = []

    def visitor(number):
        """Each stays longer than the last, as under Wine a stack takes milliseconds to read."""
        space = {"stay": lambda: time.sleep(0.0001 * len(addresses))}
        exec(f"def visit_{number}(): stay()", space)
        return space[f"visit_{number}"]

    visitors = [visitor(number) for number in range(20)]

    def work():
        for number, visit in enumerate(visitors):
            code = template.replace(co_qualname=f"code_{number}")
            addresses.append(id(code))
            exec(code, {"visit": visit})
            del code

    def all_seen(recording):
        """One sample that straddles a change may mix the two. A stale name would spoil them all."""
        pairs = {(s[-3][0], s[-2][0]) for s in stacks(recording) if s[-1][0].endswith("<lambda>")}
        return pairs >= {(f"code_{number}", f"visit_{number}") for number in range(20)}

    read_when(new_sampler(threads="current"), all_seen, work)
    if len(set(addresses)) == len(addresses):
        pytest.skip("this allocator used no address twice")


def test_a_callee_is_under_the_line_that_called_it():
    def work():
        for _ in range(20_000):
            re.search("a+b", "xxaab")
            json.dumps(1)

    first = work.__code__.co_firstlineno
    lines = {"search": first + 2, "dumps": first + 3}

    def nearly_all_are_right(recording):
        """These calls can be shorter than a copy of the stack takes, so some go wrong: how many
        depends on the machine. test_walk.py has the exact cases."""
        right = wrong = 0
        for stack, count in stacks(recording).items():
            for (_, _, line), (callee, _, _) in itertools.pairwise(stack):
                if callee in lines:
                    right += count * (line == lines[callee])
                    wrong += count * (line != lines[callee])
        return has("dumps", 1000)(recording) and wrong < right / 20

    read_when(new_sampler(threads="current"), nearly_all_are_right, work)


def test_a_thread_that_moves_between_two_rounds_is_not_taken_for_idle():
    """The GIL goes to it and comes back, so its holder is the same at each round."""
    gates = [threading.Lock() for _ in range(5)]
    moved = threading.Semaphore(0)
    source = "def move():" + "".join(f"\n moved.release(); gates[{i}].acquire()" for i in range(5))
    exec(source, space := {"moved": moved, "gates": gates})
    for gate in gates:
        gate.acquire()
    thread = threading.Thread(target=space["move"], daemon=True)
    deadline = time.monotonic() + PATIENCE
    with fastlsprof.Sampler(0.005) as sampler:
        thread.start()
        for line, gate in enumerate(gates, 2):
            assert moved.acquire(timeout=PATIENCE)
            while not any(s[-1][::2] == ("move", line) for s in stacks(read(sampler))):
                assert time.monotonic() < deadline
            time.sleep(0.02)  # for rounds in which it is skipped
            gate.release()
    thread.join()
