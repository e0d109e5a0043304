"""A Hypothesis strategy for small programs that call, raise, suspend and toggle their profiler.

A program is source text. It defines main(), and expects `clock` and `profile` among its globals.
"""

import textwrap

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from support.emulation import THINNING

RUNTIME = """
import types

class state:
    fuel = 0  # calls left, so that any recursion ends
    enabled = False

class Thing:
    def __init__(self, function): self.function = function
    def __enter__(self): clock.now += 1
    def __exit__(self, *error): self.function()
    @property
    def value(self): return self.function()

@types.coroutine
def pause():
    yield

async def drain():
    async for _ in stream0(): pass

def main():
    for start in plain0, generator0, lambda: coroutine0().__await__(), lambda: drain().__await__():
        state.fuel = 40
        if not state.enabled:
            state.enabled = True
            profile.enable(*flags)
        try: list(start() or ())
        except Exception: pass
"""

ANYWHERE = [
    "clock.now += 3 + {n}",
    "plain{n}()",
    "plain{n}(*(), **{{}})",
    "len(''); [].append(0)",
    "len(0)",
    "raise KeyError",
    "return",
    "sorted((1, 2), key=plain{n})",
    "max(*(1, 2), key=plain{n})",
    "list(map(plain{n}, 'ab'))",
    "[plain{n}() for _ in 'ab']",
    "sum(plain{n}() is None for _ in 'ab')",
    "class Local: plain{n}()",
    "Thing(plain{n}).value",
    "for _ in generator{n}(): clock.now += 5",
    "next(generator{n}(), None)",
    "it = generator{n}(); next(it, None); it.close()",
    "it = generator{n}(); next(it, None); it.throw(KeyError)",
    "generator{n}().close()",
    "list(coroutine{n}().__await__())",
    "it = coroutine{n}(); it.send(None); it.close()",
    "it = coroutine{n}(); it.send(None); it.throw(KeyError)",
    "if not state.enabled: state.enabled = True; profile.enable(*flags)",
    "if state.enabled: state.enabled = False; profile.disable()",
    "if state.enabled: profile.disable(); profile.enable(*flags)",
]
AWAITS = ["await pause()", "await coroutine{n}()", "async for _ in stream{n}(): clock.now += 7"]
BLOCKS = [
    "try:\n{0}\nexcept Exception:\n{1}",
    "try:\n{0}\nfinally:\n    plain1()\nif True:\n{1}",
    "with Thing(plain1):\n{0}\nfor _ in 'ab':\n{1}",
]

# name: (keyword, statements of its own, last statement)
KINDS = {
    "plain": ("def", ["plain{n}()"], "pass"),
    "generator": ("def", ["yield", "yield from generator{n}()"], "yield"),
    "coroutine": ("async def", AWAITS, "await pause()"),
    "stream": ("async def", ["yield", *AWAITS], "yield"),
}


def indent(text):
    return textwrap.indent(text, "    ")


def bodies(own_statements):
    templates = st.sampled_from(ANYWHERE + own_statements * 4)
    simple = st.builds(lambda text, n: text.format(n=n), templates, st.integers(0, 1))
    suite = st.lists(simple, min_size=1, max_size=3).map("\n".join).map(indent)
    block = st.builds(str.format, st.sampled_from(BLOCKS), suite, suite)
    return st.lists(simple | block, min_size=2, max_size=4).map("\n".join)


def functions(name, keyword, own_statements, last):
    start = "clock.now += 1\nstate.fuel -= 1\nif state.fuel < 0: return"
    return bodies(own_statements).map(
        lambda body: f"{keyword} {name}(_=None):\n" + indent("\n".join([start, body, last]))
    )


programs = st.tuples(
    st.just(RUNTIME),
    *(functions(f"{kind}{n}", *shape) for kind, shape in KINDS.items() for n in range(2)),
).map("\n".join)


def seeded(examples):
    """Hypothesis's settings for a test that gets the same programs in every run."""
    return settings(
        max_examples=examples // THINNING,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def run_program(program, profile, clock, flags=(True, True)):
    """Run source or code whose main() enables the profile, and leave the profile disabled."""
    namespace = {"clock": clock, "profile": profile, "flags": flags}
    exec(program, namespace)
    try:
        namespace["main"]()
    finally:
        profile.disable()
        namespace["profile"] = None  # a generator that is finalised later must not enable it
