"""How builtins are named, and which calls share a row."""

import collections
import ctypes
import datetime
import math
import os
import sys
import types

import pytest

import fastlsprof
from support import APPEND, DISABLE, LEN, counts, edges, leaf, rows

PY315 = sys.version_info >= (3, 15)


class Plain(list):
    wrapped = classmethod(repr)


class Mapping(dict):
    pass


NAMES = {
    "math": math,
    "os": os,
    "deque": collections.deque,
    "datetime": datetime.datetime,
    "Plain": Plain,
    "Mapping": Mapping,
    "saved": [].append,
    "bound": types.MethodType(len, "ab"),
}


def builtin_counts(profile, expression):
    profile.runcall(eval(f"lambda: ({expression})", dict(NAMES)))
    found = counts(profile)
    assert found.pop("<lambda>") == 1
    return found


@pytest.mark.parametrize(
    ("expression", "label"),
    [
        ("len('')", LEN),
        ("math.sqrt(4)", "<built-in method math.sqrt>"),
        ("os.getpid()", f"<built-in method {os.name}.getpid>"),
        ("[].append(1)", APPEND),
        ("saved(1)", APPEND),
        ("list.append([], 1)", APPEND),
        ("Plain().append(1)", APPEND),
        ("deque().append(1)", "<method 'append' of 'collections.deque' objects>"),
        ("int.mro()", "<method 'mro' of 'type' objects>"),
        ("dict.fromkeys('')", "<built-in method fromkeys>"),
        ("{}.fromkeys('')", "<built-in method fromkeys>"),
        ("Mapping.fromkeys('')", "<built-in method fromkeys>"),
        ("datetime.now()", "<built-in method now>"),
        ("str.maketrans('', '')", f"<built-in method {'builtins.' if PY315 else ''}maketrans>"),
        (
            "Plain.__init_subclass__()",
            "<method '__init_subclass__'" + (">" if PY315 else " of 'object' objects>"),
        ),
        ("tuple.__new__(tuple)", repr(type.__new__)),
        ("[0].__getitem__(0)", "<method '__getitem__' of 'list' objects>"),
        ("{}.__contains__(0)", "<method '__contains__' of 'dict' objects>"),
        ("bound()", LEN),
        ("Plain.wrapped()", "<built-in method builtins.repr>"),
    ],
    ids=lambda value: "" if value.startswith("<") else value,
)
def test_label(new_profile, expression, label):
    assert builtin_counts(new_profile(), expression) == {label: 1}


@pytest.mark.parametrize(
    "expression",
    [
        "[].append(1), saved(1), list.append(Plain(), 1)",
        "object.__new__(object), tuple.__new__(tuple), int.__new__(int)",
    ],
)
def test_one_method_definition_is_one_row(new_profile, expression):
    profile = new_profile()
    assert list(builtin_counts(profile, expression).values()) == [3]
    assert len(profile.getstats()) == 3


@pytest.mark.parametrize(
    ("module", "label"), [("home", "<home.getrecursionlimit>"), ("builtins", None), (None, None)]
)
def test_a_function_without_a_receiver(new_profile, module, label):
    pointer = ctypes.c_void_p
    new_function = ctypes.PYFUNCTYPE(ctypes.py_object, pointer, pointer, pointer, pointer)(
        ("PyCMethod_New", ctypes.pythonapi)
    )
    # A builtin's method definition is the first field after the object header.
    definition = pointer.from_address(id(sys.getrecursionlimit) + object.__basicsize__)
    function = new_function(definition, None, module and id(module), None)
    profile = new_profile()
    profile.runcall(function)
    assert counts(profile) == {label or "<getrecursionlimit>": 1}


def test_a_class_statement(new_profile):
    def define():
        class Defined:
            pass

    profile = new_profile()
    profile.runcall(define)
    build = "<built-in method builtins.__build_class__>"
    assert edges(profile) == {("define", build): 1, (build, "Defined"): 1}


def test_an_override_does_not_rename_the_method_it_calls(new_profile):
    class Overriding(list):
        def append(self, item):
            super().append(item)

    def work():
        Overriding().append(1)
        [].append(1)

    profile = new_profile()
    profile.runcall(work)
    assert counts(profile) == {"work": 1, "append": 1, APPEND: 2}


def test_an_override_does_not_rename_the_disable_row(hook):
    class Overriding(fastlsprof.Profile):
        def disable(self):
            super().disable()

    profile = Overriding(hook=hook)
    profile.runcall(leaf)
    assert rows(profile).keys() == {"leaf", "disable", DISABLE}


def test_naming_a_builtin_runs_no_user_code(new_profile):
    ran = []

    class Loud:
        def __repr__(self):
            ran.append("repr")
            return "loud"

    class Watching(type):
        def __getattribute__(cls, name):
            ran.append(name)
            return super().__getattribute__(name)

    class Shadowing(list, metaclass=Watching):
        append = Loud()

    receiver, profile = Shadowing(), new_profile()
    profile.runcall(lambda: list.append(receiver, 1))
    assert ran == []
    assert counts(profile)[APPEND] == 1


def test_a_bound_method_around_a_builtin_leaves_its_callers_open(new_profile, clock):
    bound = types.MethodType(len, "ab")

    def inner():
        bound()
        clock.now += 1

    def outer():
        inner()
        clock.now += 2

    profile = new_profile(clock)
    profile.runcall(outer)
    assert edges(profile) == {("outer", "inner"): 1, ("inner", LEN): 1}
    assert rows(profile)["inner"][1:5] == (1, 0, 1, 1)
    assert rows(profile)["outer"][1:5] == (1, 0, 3, 2)


def test_a_bound_method_around_a_builtin_when_star_called(new_profile, hook):
    # These versions unwrap the method before they tell a profile function of the call.
    unwrapped = hook == "setprofile" and sys.version_info[:2] in [(3, 12), (3, 13)]
    assert builtin_counts(new_profile(), "bound(*())") == ({LEN: 1} if unwrapped else {})
