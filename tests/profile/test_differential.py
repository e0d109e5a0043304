"""The same code under this interpreter's cProfile and under fastlsprof gives the same profile."""

import asyncio
import contextlib
import cProfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import DISABLE, Clock
from support.differential import (
    WORKLOADS,
    WRITTEN,
    counted,
    figures,
    profile_program,
    written_program,
)
from support.programs import programs, run_program, seeded

FLAGS = [(True, True), (True, False), (False, True), (False, False)]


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


@pytest.mark.parametrize("flags", FLAGS, ids=str)
@pytest.mark.parametrize("case", WRITTEN)
def test_written_programs(new_profile, case, flags):
    assert_same_profile(new_profile, written_program(case), flags)


@pytest.mark.usefixtures("finalisers_may_raise")
@seeded(50)
@given(source=programs, flags=st.sampled_from(FLAGS))
def test_generated_programs(new_profile, source, flags):
    assert_same_profile(new_profile, source, flags)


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

    loop = asyncio.SelectorEventLoop()  # The default of Windows does other things in each run.
    loop.set_debug(False)
    with contextlib.closing(loop):
        assert_same_workload(new_profile, lambda: loop.run_until_complete(gather()))
