"""What counts as a call."""

import functools
import io
import operator
import signal
import sys
import types

import pytest

from support import APPEND, DISABLE, LEN, branch, counts, edges, leaf, rows

PY312 = sys.version_info >= (3, 12)
PY314 = sys.version_info >= (3, 14)
MAX = "<built-in method builtins.max>"
THROW = "<method 'throw' of 'generator' objects>"

NAMES = {
    "partial_len": functools.partial(len, ""),
    "cached_len": functools.lru_cache(len),
    "first": operator.itemgetter(0),
    "static_len": staticmethod(len),
    "raw_fromkeys": vars(dict)["fromkeys"],
}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("int(), range(1), super(int, 1)", {}),
        ("[].__len__(), [] + []", {}),
        ("partial_len(), cached_len(''), first('a'), static_len('')", {}),
        ("raw_fromkeys(dict, '')", {}),
        ("list(map(len, 'ab'))", {}),
        ("max('ab', key=len)", {MAX: 1}),
        ("max(*'ab'), max(*'ab', **{'key': None})", {MAX: 2}),
        ("[].append(*'a'), list.append(*([], 1))", {APPEND: 2}),
        (
            "[n for n in 'ab'], {n for n in 'ab'}",
            {} if PY312 else {"<listcomp>": 1, "<setcomp>": 1},
        ),
        (
            "any(n for n in (0, 0))",
            {"<genexpr>": 3} if PY314 else {"<genexpr>": 3, "<built-in method builtins.any>": 1},
        ),
    ],
)
def test_expression(new_profile, expression, expected):
    profile = new_profile()
    profile.runcall(eval(f"lambda: ({expression})", dict(NAMES)))
    assert counts(profile) == {"<lambda>": 1, **expected}


def test_python_code_behind_an_uncounted_callable_is_recorded(new_profile):
    wrapped = functools.partial(leaf)
    profile = new_profile()
    profile.runcall(lambda: wrapped())
    assert edges(profile) == {("<lambda>", "leaf"): 1}


@pytest.mark.parametrize("call", [lambda: list.append(), lambda: list.append(1, 2)])
def test_a_misapplied_method_keeps_its_error_and_has_no_row(new_profile, hook, call):
    with pytest.raises(TypeError) as plain:
        call()
    profile = new_profile()
    with pytest.raises(TypeError) as profiled:
        profile.runcall(call)
    assert str(profiled.value) == str(plain.value)
    assert counts(profile) == {"<lambda>": 1}


def test_each_unwound_call_counts_once(new_profile):
    def fail(depth):
        return fail(depth - 1) if depth else len(0)

    def top():
        try:
            fail(2)
        except TypeError:
            leaf()

    profile = new_profile()
    profile.runcall(top)
    assert edges(profile) == {
        ("top", "fail"): 1,
        ("fail", "fail"): 2,
        ("fail", LEN): 1,
        ("top", "leaf"): 1,
    }


def test_counts_stay_right_across_a_recursion_error(new_profile):
    depth = 0

    def endless():
        nonlocal depth
        depth += 1
        endless()

    def top():
        try:
            endless()
        except RecursionError:
            leaf()

    profile = new_profile()
    profile.runcall(top)
    assert rows(profile)["endless"][1:3] == (depth, depth - 1)
    assert edges(profile)["top", "leaf"] == 1


def test_implicit_calls_are_callees_of_what_was_running(new_profile):
    class Thing:
        @property
        def size(self):
            return 1

        def __del__(self):
            pass

    profile = new_profile()
    profile.runcall(lambda: Thing().size)
    assert edges(profile) == {("<lambda>", "size"): 1, ("<lambda>", "__del__"): 1}


def test_a_signal_handler_is_an_ordinary_row(new_profile):
    def handler(number, frame):
        pass

    profile = new_profile(builtins=False)
    previous = signal.signal(signal.SIGINT, handler)
    try:
        profile.runcall(lambda: signal.raise_signal(signal.SIGINT))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert edges(profile) == {("<lambda>", "handler"): 1}


def test_with_on_a_c_object(new_profile):
    def work():
        with io.StringIO():
            pass

    profile = new_profile()
    profile.runcall(work)
    methods = ["__enter__", "__exit__"] if PY314 else ["__exit__"]
    expected = {f"<method '{name}' of '_io._IOBase' objects>": 1 for name in methods}
    assert counts(profile) == {"work": 1, **expected}


def test_warm_code_counts_like_cold_code(new_profile):
    def loop():
        items = []
        for _ in range(300):
            items.append(isinstance(len(items), int))
            leaf()

    for _ in range(20):
        loop()
    profile = new_profile()
    profile.runcall(loop)
    callees = [APPEND, LEN, "<built-in method builtins.isinstance>", "leaf"]
    assert edges(profile) == {("loop", callee): 300 for callee in callees}


def inner():
    try:
        yield
    except KeyError:
        yield
    yield


def outer():
    yield from inner()


def test_each_resume_is_a_primitive_call_and_suspension_takes_no_time(new_profile, clock):
    def producer():
        for _ in range(2):
            clock.now += 1
            yield

    def consumer():
        for _ in producer():
            clock.now += 10

    profile = new_profile(clock)
    profile.runcall(consumer)
    assert rows(profile)["producer"][1:5] == (3, 0, 2, 2)
    assert rows(profile)["consumer"][1:5] == (1, 0, 22, 20)


def test_a_resume_counts_every_level_of_a_chain(new_profile):
    @types.coroutine
    def pause():
        yield

    async def stream():
        await pause()
        yield

    async def task():
        async for _ in stream():
            pass

    profile = new_profile(builtins=False)
    profile.runcall(list, outer())
    profile.runcall(list, task().__await__())
    assert counts(profile) == {"outer": 3, "inner": 3, "task": 2, "stream": 3, "pause": 2}


def test_throw_reaches_outer_frames_only_if_the_exception_does(new_profile):
    caught, uncaught = outer(), outer()
    next(caught), next(uncaught)
    profile = new_profile()
    profile.runcall(caught.throw, KeyError)
    assert edges(profile) == {(THROW, "inner"): 1}
    profile.clear()
    with pytest.raises(OSError):
        profile.runcall(uncaught.throw, OSError)
    assert edges(profile) == {(THROW, "inner"): 1, (THROW, "outer"): 1}


@pytest.mark.parametrize(
    "finish", [lambda held: held[0].close(), list.clear], ids=["close", "drop"]
)
@pytest.mark.parametrize("started", [True, False])
def test_finishing_a_generator_early(new_profile, finish, started):
    held = [outer()]
    if started:
        next(held[0])
    profile = new_profile(builtins=False)
    profile.runcall(finish, held)
    found = counts(profile)
    expected = (1, 1) if started else (0 if PY312 else 1, 0)
    assert (found.get("outer", 0), found.get("inner", 0)) == expected


@pytest.mark.parametrize("unwind", [False, True])
def test_frames_that_were_already_running_are_left_out(new_profile, unwind):
    def work(start):
        if start:
            profile.enable()
            work(False)
            if unwind:
                raise KeyError

    profile = new_profile()
    try:
        work(True)
    except KeyError:
        assert unwind
    branch()
    profile.disable()
    assert rows(profile)["work"][1:3] == (1, 0)
    assert rows(profile).keys() == {"work", "branch", "leaf", LEN, DISABLE}
    assert edges(profile) == {("branch", "leaf"): 1, ("branch", LEN): 1}


def test_a_running_generator_counts_from_its_next_resume(new_profile):
    def starter():
        profile.enable()
        yield
        yield

    profile = new_profile()
    list(starter())
    profile.disable()
    assert counts(profile) == {"starter": 2}
