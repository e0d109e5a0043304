"""Which profiler a thread records into."""

import _thread
import ctypes
import sys
import threading

import pytest

from support import (
    HAS_MONITORING,
    PATIENCE,
    branch,
    counts,
    edges,
    in_threads,
    leaf,
    stats_by_name,
)


class ThreadClock(threading.local):
    """A fake clock with a time of its own on each thread."""

    now = 0

    def __call__(self):
        return self.now


def barrier(parties):
    return threading.Barrier(parties, timeout=PATIENCE)


@pytest.mark.parametrize("threads", [None, "current", "all"])
def test_new_threads(new_profile, threads):
    with new_profile(threads=threads) as profile:
        in_threads(leaf, leaf)
    covered = threads == "all" or (threads is None and HAS_MONITORING)
    assert counts(profile).get("leaf", 0) == (2 if covered else 0)


@pytest.mark.parametrize("threads", ["current", "all"])
def test_a_thread_that_was_already_running(new_profile, threads):
    profile, meet = new_profile(threads=threads), barrier(2)

    def old():
        meet.wait()
        meet.wait()
        leaf()

    def starter():
        meet.wait()
        profile.enable()
        meet.wait()

    in_threads(old, starter)
    profile.disable()
    assert counts(profile).get("leaf", 0) == (1 if threads == "all" else 0)


def on_a_bare_thread(function):
    done = threading.Event()
    _thread.start_new_thread(lambda: (function(), done.set()), ())
    assert done.wait(PATIENCE)


def on_a_c_thread(function):
    start = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: function())
    if sys.platform == "win32":
        kernel = ctypes.windll.kernel32
        thread = kernel.CreateThread(None, ctypes.c_size_t(), start, None, 0, None)
        assert kernel.WaitForSingleObject(thread, PATIENCE * 1000) == 0
        assert kernel.CloseHandle(thread)
        return
    libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
    assert libc.pthread_create(ctypes.byref(thread), None, start, None) == 0
    assert libc.pthread_join(thread, None) == 0


@pytest.mark.parametrize("start", [on_a_bare_thread, on_a_c_thread])
def test_only_monitoring_reaches_new_threads_that_threading_did_not_start(new_profile, hook, start):
    with new_profile(threads="all") as profile:
        start(leaf)
    assert counts(profile).get("leaf", 0) == (1 if hook == "monitoring" else 0)


@pytest.mark.parametrize("start", [on_a_bare_thread, on_a_c_thread])
def test_any_thread_can_enable_a_profiler_for_itself(new_profile, start):
    profile = new_profile(threads="current")
    start(lambda: profile.runcall(leaf))
    assert counts(profile) == {"leaf": 1}


def test_threads_that_reuse_an_ident_stay_apart(new_profile):
    idents = []

    def work(calls):
        idents.append(threading.get_ident())
        for _ in range(calls):
            leaf()

    with new_profile(threads="all") as profile:
        for calls in range(1, 21):
            thread = threading.Thread(target=work, args=[calls], name=f"worker {calls}")
            thread.start()
            thread.join()
    if len(set(idents)) == len(idents):
        pytest.skip("the system reused no ident")
    parts = profile.recording().threads
    found = {part.name: f.calls for part in parts for f in part.functions if f.name == "leaf"}
    assert found == {f"worker {calls}": calls for calls in range(1, 21)}


def test_overlapping_calls_on_several_threads_are_not_recursion(new_profile):
    clock, meet = ThreadClock(), barrier(4)

    def work():
        meet.wait()
        clock.now += 5
        leaf()
        meet.wait()

    with new_profile(clock, threads="all") as profile:
        in_threads(*[work] * 4)
    stats = stats_by_name(profile)
    assert stats["work"] == (4, 4, 20, 20, {"guarded": (4, 4, 20, 20)})
    assert stats["leaf"] == (4, 4, 0, 0, {"work": (4, 4, 0, 0)})


@pytest.mark.parametrize("threads", [None, "current", "all"])
def test_one_profiler_per_thread_at_once(new_profile, threads):
    profiles, meet = [new_profile(threads=threads) for _ in range(3)], barrier(3)

    def request(n):
        with profiles[n]:
            meet.wait()
            for _ in range(n + 1):
                leaf()
            meet.wait()

    in_threads(*(lambda n=n: request(n) for n in range(3)))
    assert [counts(profile)["leaf"] for profile in profiles] == [1, 2, 3]


def test_a_thread_leaves_the_all_threads_profiler_for_its_own(new_profile):
    clock, own = ThreadClock(), new_profile(threads="current")

    def request():
        clock.now += 1
        own.enable()
        clock.now += 10
        branch()
        own.disable()
        leaf()

    with new_profile(clock, threads="all") as shared:
        in_threads(request)
    assert counts(own)["branch"] == counts(own)["leaf"] == 1
    assert "branch" not in counts(shared)
    assert counts(shared)["leaf"] == 1
    assert stats_by_name(shared)["request"][:4] == (1, 1, 1, 1)


def test_a_thread_without_a_profiler_records_into_the_oldest(new_profile):
    older, younger = new_profile(threads="all"), new_profile(threads="all")

    def second():
        with younger:
            in_threads(leaf)
            older.disable()
            in_threads(leaf, leaf)

    older.enable()
    in_threads(second)
    assert (counts(older)["leaf"], counts(younger)["leaf"]) == (1, 2)


@pytest.mark.parametrize("threads", ["current", "all"])
def test_disable_works_from_another_thread(new_profile, threads):
    def work():
        leaf()
        in_threads(profile.disable)
        leaf()

    profile = new_profile(threads=threads)
    profile.enable()
    work()
    assert counts(profile)["leaf"] == counts(profile)["work"] == 1
    after = new_profile()
    after.runcall(leaf)
    assert counts(after) == {"leaf": 1}


def test_a_profiler_enabled_on_several_threads_stops_on_each_in_turn(new_profile):
    profile = new_profile(threads="current")
    with profile:
        in_threads(lambda: profile.runcall(leaf))
        leaf()
    leaf()
    assert counts(profile)["leaf"] == 2


def test_a_thread_that_ends_while_enabled_passes_nothing_on(new_profile):
    profile = new_profile(threads="current")
    in_threads(lambda: (profile.enable(), leaf()))
    for _ in range(5):  # these are likely to reuse the identity of the first
        in_threads(leaf)
    profile.disable()
    assert counts(profile)["leaf"] == 1


@pytest.mark.parametrize("method", ["disable", "clear"])
def test_another_thread_inside_the_timer_does_not_block(new_profile, unraisable, method):
    meet, armed = barrier(2), set()

    def timer():
        if threading.get_ident() in armed:
            armed.clear()
            meet.wait()
            meet.wait()
        return 0

    def profiled():
        profile.enable()
        armed.add(threading.get_ident())
        branch()
        profile.disable()

    def other():
        meet.wait()
        try:
            getattr(profile, method)()
        finally:
            meet.wait()

    profile = new_profile(timer, threads="current")
    in_threads(profiled, other)
    assert unraisable == []
    assert ("leaf" in counts(profile)) == (method == "clear")


def test_no_call_is_lost_while_another_thread_reads(new_profile):
    def work():
        for _ in range(3000):
            branch()

    def read():
        for _ in range(50):
            profile.getstats()

    with new_profile(threads="all") as profile:
        in_threads(work, read, work, work)
    assert edges(profile)["work", "branch"] == edges(profile)["branch", "leaf"] == 9000
    assert stats_by_name(profile)["branch"][:2] == (9000, 9000)
