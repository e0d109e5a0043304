"""Code objects that look alike: copies of one function, and generated methods."""

import collections
import dataclasses
import marshal
import types

import pytest

import fastlsprof
from support import Clock, in_threads


def work(clock, inner=None):
    clock.now += 1
    if inner:
        inner(clock)


def copy_of(function):
    code = marshal.loads(marshal.dumps(function.__code__))
    return types.FunctionType(code, {}, None, function.__defaults__)


def rows_of(recording, name):
    return [(f.calls, f.total_time) for f in recording.functions if f.name == name]


@pytest.mark.parametrize("options", [{}, {"tree": True}, {"subcalls": False}, {"threads": "all"}])
def test_copies_are_one_row_of_a_recording_and_an_entry_each(options):
    clock, copies = Clock(), [copy_of(work) for _ in range(5)]
    with fastlsprof.Profile(clock, 1, **options) as profile:
        for copy in copies:
            copy(clock)
    recording = profile.recording()
    assert rows_of(recording, "work") == [(5, 5)]
    assert sum(getattr(e.code, "co_name", "") == "work" for e in profile.getstats()) == 5
    if "tree" in options:
        assert [n.calls for n in recording.tree.children if n.function.name == "work"] == [5]


def test_copies_on_two_threads_are_one_row():
    copies = copy_of(work), copy_of(work)
    with fastlsprof.Profile(threads="all") as profile:
        in_threads(lambda: copies[0](Clock()), lambda: copies[1](Clock()))
    assert [calls for calls, _ in rows_of(profile.recording(), "work")] == [2]


def test_compensated_entries_stay_one_for_each_copy():
    copies = copy_of(work), copy_of(work)
    with fastlsprof.Profile(compensate=True) as profile:
        for copy in copies:
            copy(Clock())
    assert sum(getattr(e.code, "co_name", "") == "work" for e in profile.getstats()) == 2
    assert [calls for calls, _ in rows_of(profile.recording(), "work")] == [2]


def test_copies_that_call_each_other_do_not_count_a_moment_twice():
    clock, outer, inner = Clock(), copy_of(work), copy_of(work)
    with fastlsprof.Profile(clock, 1) as profile:
        outer(clock, lambda clock: inner(clock))
    assert rows_of(profile.recording(), "work") == [(1, 2), (1, 1)]


def test_different_code_of_one_name_and_place_stays_apart():
    functions = [eval(f"lambda: {number}") for number in (1, 2)]
    with fastlsprof.Profile() as profile:
        for function in functions:
            function()
    assert [calls for calls, _ in rows_of(profile.recording(), "<lambda>")] == [1, 1]


@dataclasses.dataclass
class Credit:
    amount: int


@dataclasses.dataclass(slots=True)
class Debit:
    amount: int


Point = collections.namedtuple("Point", "x")


def test_generated_methods_are_named_after_their_class():
    with fastlsprof.Profile() as profile:
        assert Credit(1) == Credit(1)
        repr(Debit(1))
        Point(1)
    generated = {f.name: f.calls for f in profile.recording().functions if f.file == "<string>"}
    assert generated == {
        "Credit.__init__": 2,
        "Credit.__eq__": 1,
        "Debit.__init__": 1,
        "Debit.__repr__": 1,
        "Point.__new__": 1,
    }


def test_generated_methods_of_two_runs_add_up_by_class(tmp_path):
    for name, kinds in {"a": (Credit, Debit, Debit), "b": (Debit, Debit, Credit)}.items():
        with fastlsprof.Profile() as profile:
            for kind in kinds:
                kind(1)
        profile.dump_stats(tmp_path / name)
    both = fastlsprof.load(tmp_path / "a", tmp_path / "b")
    assert [rows_of(both, f"{kind}.__init__")[0][0] for kind in ("Credit", "Debit")] == [2, 4]
