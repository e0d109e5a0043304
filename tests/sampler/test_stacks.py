"""Samples land on the right function and line. The interpreter's own frames are the reference."""

import asyncio
import ctypes
import hashlib
import itertools
import sys
import threading
import time

import pytest

from support import PATIENCE
from support.sampled import (
    endings,
    held_lock,
    needs_sampling,
    new_sampler,
    one,
    parked,
    read_timed,
    recorded,
    samples,
    stacks,
    thread_named,
    timed_sampler,
    wait_until,
)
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
        found = stacks(recorded(threads="current"))
        # The last three frames are this method, recorded() and one().
        assert [(list(stack[:-3]), count) for stack, count in found.items()] == [(expected, 1)]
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


# The first turn of the loop reports that the thread has got to its line.
AT_WORK = """\
def work(n=0):
    data = bytes(1 << 16)
    while not done: arrivals and arrivals.pop().release(); {}
    return n
"""
BUSY = {
    "bytecode": "n = (n * n + 1) % 1000",
    "C with the GIL": "sum(range(300_000))",
    "C without the GIL": "hashlib.pbkdf2_hmac('sha256', data, b'', 10_000)",
}
ASLEEP = {
    "asleep with the GIL": "sleep_in_c(5 if WINDOWS else 5000)",
    "asleep": "time.sleep(0.005)",
}


@pytest.mark.parametrize(
    ("kind", "clock"), [*itertools.product(BUSY, ["cpu", "wall"]), *((k, "wall") for k in ASLEEP)]
)
def test_the_timer_finds_each_kind_of_work_on_its_line(kind, clock):
    arrived, done = held_lock(), []
    space = {"arrivals": [arrived], "done": done, "hashlib": hashlib, "time": time}
    sleep = ctypes.PyDLL("kernel32").Sleep if WINDOWS else ctypes.pythonapi.usleep
    space |= {"sleep_in_c": sleep, "WINDOWS": WINDOWS}
    exec(compile(AT_WORK.format((BUSY | ASLEEP)[kind]), "work.py", "exec"), space)
    thread = threading.Thread(target=space["work"], name="worker")
    thread.start()
    try:
        assert arrived.acquire(timeout=PATIENCE)
        with timed_sampler(clock=clock) as sampler:
            wait_until(lambda: samples(read_timed(sampler), "work") >= 50)
    finally:
        done.append(True)
        thread.join()
    [stack] = stacks(thread_named(read_timed(sampler), "worker"))
    assert stack[-1] == ("work", "work.py", 3)


def test_a_stack_that_is_too_deep_keeps_its_innermost_frames():
    def descend(stay, depth=3000):
        return descend(stay, depth - 1) if depth else stay()

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(5000)
    try:
        with parked("deep", route=descend):
            recording = recorded()
    finally:
        sys.setrecursionlimit(limit)
    [stack] = stacks(thread_named(recording, "deep"))
    assert (stack[0][0], stack[-1][0], len(stack)) == ("<deeper frames>", "park", 1 + 2048)


def test_code_that_was_freed_keeps_its_name_when_its_address_is_used_again():
    template = compile("one(sampler, rounds)", "generated.py", "exec")
    addresses = []
    with new_sampler(threads="current") as sampler:
        for number in range(1, 21):
            code = template.replace(co_qualname=f"code_{number}")
            addresses.append(id(code))
            exec(code, {"one": one, "sampler": sampler, "rounds": number})
            del code
    assert endings(sampler.recording(), 2) == {f"code_{n} one": n for n in range(1, 21)}
    if len(set(addresses)) == len(addresses):
        pytest.skip("this allocator used no address twice")


def test_a_callee_is_under_the_line_that_called_it():
    """test_walk.py has calls that change during a read, and the sampling benchmark counts them."""

    def work(sampler):
        for _ in range(3):
            one(sampler, 1)
            one(sampler, 2)

    found, first = stacks(recorded(work, threads="current")), work.__code__.co_firstlineno
    assert {stack[-2][2]: count for stack, count in found.items()} == {first + 2: 3, first + 3: 6}


def test_a_thread_that_moves_between_two_rounds_is_not_taken_for_idle():
    """The GIL goes to it and comes back, so its holder is the same at each round."""
    gates, moved = [held_lock() for _ in range(5)], held_lock()
    source = "def move():" + "".join(f"\n moved.release(); gates[{i}].acquire()" for i in range(5))
    exec(source, space := {"moved": moved, "gates": gates})
    thread = threading.Thread(target=space["move"], name="mover", daemon=True)
    with new_sampler() as sampler:
        thread.start()
        for gate in gates:
            assert moved.acquire(timeout=PATIENCE)
            one(sampler, 3)  # The later rounds reuse the stack of the first.
            gate.release()
    thread.join()
    found = stacks(thread_named(sampler.recording(), "mover"))
    assert {stack[-1][2]: count for stack, count in found.items()} == dict.fromkeys(range(2, 7), 3)
