"""The same code under this interpreter's cProfile and under fastlsprof gives the same profile."""

import ast
import asyncio
import collections
import contextlib
import cProfile
import difflib
import fractions
import inspect
import json
import pickle
import pprint
import re
import textwrap
import tomllib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from programs import programs, run_program
from support import DISABLE, Clock

FLAGS = [(True, True), (True, False), (False, True), (False, False)]


def figures(profile):
    """Counts and times, keyed by (function,) for a row and (caller, callee) for an edge."""

    def name(code):
        if isinstance(code, str):
            return code.replace("_lsprof.Profiler", "fastlsprof.Profiler")
        return f"{code.co_filename}:{code.co_firstlineno}({code.co_qualname})"

    found = collections.defaultdict(list)
    for entry in profile.getstats():
        found[name(entry.code),].append(entry[1:5])
        for callee in entry.calls or ():
            found[name(entry.code), name(callee.code)].append(callee[1:5])
    return {key: sorted(values) for key, values in found.items()}


def counted(found):
    return {key: sorted(row[:2] for row in rows) for key, rows in found.items()}


def profile_program(new_profile, code, flags):
    # The clock also moves at every read, so one read too many or too few shows.
    clock = Clock(step=1)
    profile = new_profile(clock, 1.0)
    run_program(code, profile, clock, flags)
    return figures(profile)


def assert_same_profile(new_profile, source, flags):
    code = compile(source, "<program>", "exec")
    expected = profile_program(cProfile.Profile, code, flags)
    assert expected
    assert profile_program(new_profile, code, flags) == expected
    # With no timer, calls that were seen before take other paths: with a tree one, without another.
    for tree in False, True:
        profile = new_profile(tree=tree)
        run_program(code, profile, Clock(), flags)
        assert counted(figures(profile)) == counted(expected)


WRITTEN = {
    "mutual recursion": """
        def even(n): clock.now += 2; return n == 0 or odd(n - 1)
        def odd(n): clock.now += 3; return n != 0 and even(n - 1)
        def work(): even(7); odd(4)
    """,
    "branching recursion": """
        def fib(n): clock.now += n; return n if n < 2 else fib(n - 1) + fib(n - 2)
        def work(): fib(8)
    """,
    "unwinding through builtins": """
        def fail(n): return sorted([n - 1], key=fail) if n else {}.pop(0)
        def work():
            try: fail(3)
            except KeyError: len("")
    """,
    "recursive generators": """
        def walk(depth):
            yield depth
            if depth:
                yield from walk(depth - 1)
                for item in walk(depth - 1): yield item
        def work(): sum(walk(3))
    """,
    "throw and close through a chain": """
        def link(depth):
            try: yield from link(depth - 1) if depth else "ab"
            except KeyError: yield
            finally: clock.now += 5
        def work():
            chain = link(3); next(chain); chain.throw(KeyError); chain.close()
    """,
    "async generators": """
        async def stream():
            try: yield 1; yield 2
            finally: clock.now += 5
        async def task():
            async for _ in stream(): pass
            it = stream(); await it.asend(None); await it.aclose()
        def work(): list(task().__await__())
    """,
    "restart inside a callback": """
        def restart(_): profile.disable(); profile.enable(*flags); return len("")
        def work(): sorted("ab", key=restart); len("")
    """,
    "clear inside a callback": """
        def key(_): profile.clear(); return other()
        def other(): return len("")
        def work(): sorted("ab", key=key); other()
    """,
    "callables that are easily mistaken": """
        import re, sys
        class Items(list): pass
        match = re.compile("").match
        def fails(function, *args):
            try: function(*args) if args else function()
            except TypeError: len("")
        def work():
            Items().append(0); match(""); list.append([], 0)
            fails(object.__dir__); fails(sys._getframe().f_code); fails(fails.__code__)
    """,
    "classes and operators": """
        class Base:
            def __init__(self): self.items = []
            def __add__(self, other): self.items.append(other); return self
            def __getattr__(self, name): return name.upper()
        def work():
            class Derived(Base):
                def __init__(self): super().__init__()
            getattr(Derived() + 1 + 2, "missing")
    """,
}


@pytest.mark.parametrize("flags", FLAGS, ids=str)
@pytest.mark.parametrize("case", WRITTEN)
def test_written_programs(new_profile, case, flags):
    source = textwrap.dedent(WRITTEN[case]) + "def main(): profile.enable(*flags); work(); work()"
    assert_same_profile(new_profile, source, flags)


@pytest.mark.usefixtures("finalisers_may_raise")
@settings(
    max_examples=50,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(source=programs, flags=st.sampled_from(FLAGS))
def test_generated_programs(new_profile, source, flags):
    assert_same_profile(new_profile, source, flags)


TEXT = inspect.getsource(textwrap.TextWrapper._wrap_chunks)
DATA = {"rows": [{"id": n, "tags": ["a", "b"] * n, "ratio": n / 7} for n in range(12)]}


def compile_a_pattern():
    re.purge()
    re.compile(r"(?P<word>[a-z]+\d{2,})|(?:\s*(x|yz)*?)$")


def assert_same_workload(new_profile, work):
    work()  # fill the caches, and do the imports
    ours, theirs = new_profile(Clock(step=1), 1.0), cProfile.Profile(Clock(step=1), 1.0)
    ours.runcall(work)
    theirs.runcall(work)
    expected = figures(theirs)
    assert (DISABLE,) in expected
    assert len(expected) > 10
    assert figures(ours) == expected
    untimed = new_profile()
    untimed.runcall(work)
    assert counted(figures(untimed)) == counted(expected)


WORKLOADS = {
    "ast": lambda: ast.unparse(ast.parse(textwrap.dedent(TEXT))),
    "difflib": lambda: list(
        difflib.ndiff(TEXT.split("\n")[:20], TEXT.replace("e", "").split("\n"))
    ),
    "fractions": lambda: sum(fractions.Fraction(1, n) for n in range(1, 50)),
    "json": lambda: json.loads(json.dumps(DATA, indent=2)),
    "pickle": lambda: pickle._loads(pickle._dumps(DATA)),
    "pprint": lambda: pprint.pformat(DATA, width=30),
    "re": compile_a_pattern,
    "tomllib": lambda: tomllib.loads('[a.b]\nc = [1, 2.5, "x", {d = 1979-05-27}]\n'),
}


@pytest.mark.parametrize("workload", WORKLOADS)
def test_library_workloads(new_profile, workload):
    assert_same_workload(new_profile, WORKLOADS[workload])


def test_many_busy_pairs_on_the_built_in_clock(new_profile):
    """Enough that some contend for a slot of the table, and make it grow."""
    source = "".join(f"def f{n}(): len(''); abs(0)\n" for n in range(300))
    namespace = {}
    exec(source + "def work():\n" + "".join(f"    f{n}()\n" for n in range(300)), namespace)
    profile = new_profile()
    profile.runcall(lambda: [namespace["work"]() for _ in range(200)])
    entries = {getattr(entry.code, "co_name", None): entry for entry in profile.getstats()}
    for entry in (entries[f"f{n}"] for n in range(300)):
        assert [(edge.callcount, edge.reccallcount) for edge in entry.calls] == [(200, 0)] * 2
        below = sum(edge.totaltime for edge in entry.calls)
        assert entry.totaltime == pytest.approx(entry.inlinetime + below)
    assert {edge.callcount for edge in entries["work"].calls} == {200}


def test_asyncio_tasks(new_profile):
    async def worker(queue):
        for n in range(5):
            await queue.put(n)

    async def gather():
        queue = asyncio.Queue(2)
        workers = asyncio.gather(*(worker(queue) for _ in range(3)))
        for _ in range(15):
            await queue.get()
        await workers

    loop = asyncio.new_event_loop()
    loop.set_debug(False)
    with contextlib.closing(loop):
        assert_same_workload(new_profile, lambda: loop.run_until_complete(gather()))
