"""Recordings, and the call tree in them."""

import collections
import dataclasses
import functools
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastlsprof
from support import Clock, in_threads, leaf, run_isolated
from support.model import merged
from support.programs import programs, run_program, seeded


@pytest.fixture
def new_tree(new_profile, clock):
    return functools.partial(new_profile, clock, 1.0, builtins=False, tree=True)


def short(function):
    return function.name.rpartition(".")[2]


def walk(root):
    pending = [((), root)]
    while pending:
        path, node = pending.pop()
        yield path, node
        pending += [((*path, short(child.function)), child) for child in node.children]


def paths(recording):
    return {
        "/".join(path): (node.calls, node.self_time, node.total_time)
        for path, node in walk(recording.tree)
    }


def flat(recording):
    return {
        short(f): (f.calls, f.primitive_calls, f.self_time, f.total_time)
        for f in recording.functions
    }


@pytest.fixture
def program(clock):
    """Both callers reach `work` through `shared`, so pairs cannot tell which of them is slow."""

    def work(ticks):
        clock.now += ticks

    def shared(ticks):
        work(ticks)

    def quick():
        shared(1)

    def slow():
        clock.now += 2
        shared(100)

    def main():
        quick()
        slow()
        quick()

    return main


def test_the_tree_keeps_paths_apart(new_tree, program):
    profile = new_tree()
    profile.runcall(program)
    assert paths(profile.recording()) == {
        "": (0, 0, 104),
        "main": (1, 0, 104),
        "main/quick": (2, 0, 2),
        "main/quick/shared": (2, 0, 2),
        "main/quick/shared/work": (2, 2, 2),
        "main/slow": (1, 2, 102),
        "main/slow/shared": (1, 0, 100),
        "main/slow/shared/work": (1, 100, 100),
    }


def test_past_the_budget_time_goes_to_a_truncated_node(new_tree, program):
    whole, cut = new_tree(), new_tree(max_nodes=3)
    whole.runcall(program)
    cut.runcall(program)
    assert paths(cut.recording()) == {
        "": (0, 0, 104),
        "main": (1, 0, 104),
        "main/quick": (2, 0, 2),
        "main/quick/shared": (2, 0, 2),
        "main/quick/shared/<truncated>": (2, 2, 2),
        "main/<truncated>": (1, 102, 102),
    }
    assert flat(cut.recording()) == flat(whole.recording())
    assert "max_nodes" in cut.recording().report()


def test_clear_gives_the_budget_back(new_tree, program):
    profile = new_tree(max_nodes=1)
    profile.runcall(program)
    profile.clear()
    profile.runcall(leaf)
    assert paths(profile.recording()) == {"": (0, 0, 0), "leaf": (1, 0, 0)}


@pytest.mark.parametrize("budget", [0, -1])
def test_a_budget_below_one_is_refused(budget):
    with pytest.raises(ValueError, match="max_nodes must be at least 1"):
        fastlsprof.Profile(tree=True, max_nodes=budget)


def test_there_is_no_tree_unless_asked_for(new_profile):
    profile = new_profile()
    profile.runcall(leaf)
    assert profile.recording().tree is None


def test_callers_and_callees_share_their_edges(new_tree, program):
    profile = new_tree()
    profile.runcall(program)
    named = {short(function): function for function in profile.recording().functions}
    assert named["shared"].callers == {
        named["quick"]: (2, 2, 0, 2),
        named["slow"]: (1, 1, 0, 100),
    }
    assert named["slow"].callees == {named["shared"]: (1, 1, 0, 100)}
    assert (named["work"].file, named["work"].callees) == (__file__, {})


@pytest.mark.parametrize("budget", [1, 2, 100])
def test_open_calls_count_as_ending_now_and_recording_goes_on(new_tree, clock, budget):
    def descend(depth):
        clock.now += 1
        snapshot = descend(depth - 1) if depth else profile.recording()
        clock.now += 10
        return snapshot

    profile = new_tree(max_nodes=budget)
    snapshot = profile.runcall(descend, 2)
    # An external timer is not read for a snapshot, so the innermost call has had no time yet.
    assert flat(snapshot) == {"descend": (3, 1, 2, 2)}
    assert snapshot.tree.total_time == sum(node.self_time for _, node in walk(snapshot.tree)) == 2
    assert flat(profile.recording()) == {"descend": (3, 1, 33, 33)}


def test_functions_that_share_a_label_stay_apart(new_profile):
    first, second = lambda: 1, lambda: 2
    one = dataclasses.make_dataclass("One", ["a"])
    two = dataclasses.make_dataclass("Two", ["b"])

    def record(*calls):
        with new_profile(builtins=False) as profile:
            for call in calls:
                call()
        return profile.recording()

    def calls(recording, name):
        return [f.calls for f in recording.functions if short(f) == name]

    one, two = functools.partial(one, 0), functools.partial(two, 0)
    both = record(first, first, second, one, two, two)
    assert (calls(both, "<lambda>"), calls(both, "__init__")) == ([2, 1], [1, 2])
    both = merged([both, record(second, second, two)])
    assert (calls(both, "<lambda>"), calls(both, "__init__")) == ([2, 3], [1, 3])


def test_threads_are_named_and_add_up(new_profile):
    with new_profile(threads="all", tree=True) as profile:
        for name, count in ("reader", 1), ("writer", 2), ("writer", 4):
            thread = threading.Thread(target=lambda n=count: [leaf() for _ in range(n)], name=name)
            thread.start()
            thread.join()
    recording = profile.recording()
    leaves = {thread.name: flat(thread).get("leaf", (0,))[0] for thread in recording.threads}
    assert leaves == {"MainThread": 0, "reader": 1, "writer": 2, "writer (2)": 4}
    assert flat(recording)["leaf"][0] == 7
    assert [node.calls for path, node in walk(recording.tree) if "leaf" in path] == [7]


def test_the_trees_of_folded_threads_add_up(new_profile):
    with new_profile(threads="all", tree=True) as profile:
        for _ in range(270):
            in_threads(leaf)
    recording = profile.recording()
    assert "other threads" in [thread.name for thread in recording.threads]
    assert [node.calls for path, node in walk(recording.tree) if "leaf" in path] == [270]


def test_a_recording_cannot_be_changed(new_tree):
    profile = new_tree()
    profile.runcall(leaf)
    recording = profile.recording()
    for target, name in (recording, "tree"), (recording.functions[0], "calls"):
        with pytest.raises(AttributeError):
            setattr(target, name, None)


def test_a_deep_tree_needs_no_recursion(new_tree):
    def descend(depth):
        return depth and descend(depth - 1)

    profile, limit = new_tree(), sys.getrecursionlimit()
    sys.setrecursionlimit(10_000)
    try:
        profile.runcall(descend, 4_999)
    finally:
        sys.setrecursionlimit(limit)
    node, depth = merged([profile.recording()] * 2).tree, 0
    while node.children:
        (node,), depth = node.children, depth + 1
    assert (depth, node.calls) == (5_000, 2)


def test_importing_loads_no_report():
    loaded = run_isolated("print(*sorted(m for m in sys.modules if m.startswith('fastlsprof')))")
    assert loaded.replace("fastlsprof._", "").split() == [
        "fastlsprof",
        "core",
        "os",
        "os.lifecycle",
        "os.modules",
        "recorders",
        "recorders.callbacks",
        "recorders.profile",
        "recorders.tasks",
        "version",
    ]


@pytest.mark.usefixtures("finalisers_may_raise")
@seeded(25)
@given(source=programs, budget=st.sampled_from([2, 9, 10_000]))
def test_the_tree_and_the_flat_values_agree(new_profile, source, budget):
    clock = Clock(step=1)
    profile = new_profile(clock, 1.0, tree=True, max_nodes=budget)
    run_program(source, profile, clock)
    recording = profile.recording()
    assert sorted(
        (f.calls, f.calls - f.primitive_calls, f.total_time, f.self_time)
        for f in recording.functions
    ) == sorted(entry[1:5] for entry in profile.getstats())

    calls, own = collections.Counter(), collections.Counter()
    for path, node in walk(recording.tree):
        assert node.total_time == node.self_time + sum(c.total_time for c in node.children)
        if path:
            calls[node.function] += node.calls
            own[node.function] += node.self_time
    assert own.total() == recording.total_time
    if budget == 10_000:
        assert {f: (calls[f], own[f]) for f in calls} == {
            f: (f.calls, f.self_time) for f in recording.functions
        }
