"""Code to run under both cProfile and fastlsprof, and their figures in a form to compare."""

import ast
import collections
import difflib
import fractions
import inspect
import json
import pickle
import pprint
import re
import textwrap
import tomllib

from support import Clock
from support.programs import run_program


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


def written_program(case):
    return textwrap.dedent(WRITTEN[case]) + "def main(): profile.enable(*flags); work(); work()"


TEXT = inspect.getsource(textwrap.TextWrapper._wrap_chunks)
DATA = {"rows": [{"id": n, "tags": ["a", "b"] * n, "ratio": n / 7} for n in range(12)]}


def compile_a_pattern():
    re.purge()
    re.compile(r"(?P<word>[a-z]+\d{2,})|(?:\s*(x|yz)*?)$")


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
