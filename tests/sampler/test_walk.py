"""A thread runs on while its frames are copied twice. These tests choose what each copy shows."""

import ctypes
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.compiled import compile_library
from support.sampled import needs_sampling
from support.systems import WINDOWS

pytestmark = [needs_sampling, pytest.mark.skipif(WINDOWS, reason="needs a C compiler")]

HERE = Path(__file__).resolve().parent


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    flags = [f"-I{HERE.parents[1] / 'Modules'}", f"-I{sysconfig.get_path('include')}", "-DNDEBUG"]
    if sys.platform == "darwin":
        flags += ["-undefined", "dynamic_lookup"]
    path = tmp_path_factory.mktemp("walk") / "walk.so"
    library = ctypes.PyDLL(compile_library(path, (HERE / "walk_replay.c").read_text(), *flags))
    library.look.restype = library.replay.restype = ctypes.py_object
    return library


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("one", "one", "one"),
        ("one", "two", "two"),
        ("two", "one", "one"),
        ("one", "between", "one"),
        ("two", "between", "two"),
        ("between", "one", "one"),
        ("between", "two", "two"),
        ("one", "torn", "one"),
    ],
)
def test_a_callee_goes_with_the_instruction_that_called_it(library, first, second, expected):
    look, replay, moments = library.look, library.replay, {}

    def one():
        moments["one"] = look()

    def two():
        moments["two"] = look()

    def caller():
        one()
        moments["between"] = look()  # The frame of one() has ended, and is still there.
        two()

    def check():
        caller()
        callee = moments["one"][1]
        copies = {name: memory for name, (memory, _) in moments.items()}
        copies["torn"] = copies["one"][:callee] + copies["two"][callee:]
        _, call = replay(copies[expected], callee, copies[expected])
        code = {"one": one, "two": two}[expected].__code__
        assert replay(copies[first], callee, copies[second]) == (id(code), call)

    with ThreadPoolExecutor() as pool:  # All the frames of a new thread lie in one chunk.
        pool.submit(check).result()
