"""Lifetimes, leaks, and programs that do their worst to a running profiler."""

import gc
import sys
import tracemalloc
import weakref

import pytest

from support import APPEND, LEN, branch, counts, in_threads, leaf, run_isolated
from support.systems import needs_fork


class Watched(list):
    """A list that can be weakly referenced."""


def test_no_argument_local_receiver_or_result_is_kept_alive(new_profile):
    references = []

    def watched():
        item = Watched()
        references.append(weakref.ref(item))
        return item

    def suspended(argument):
        yield argument

    def fail(argument):
        raise KeyError(argument)

    with new_profile() as profile:
        watched().append(watched())
        next(suspended(watched()))
        try:
            fail(watched())
        except KeyError:
            references.append(weakref.ref(fail))
        del fail
        alive = [reference() is not None for reference in references]
    assert alive == [False] * 5
    assert APPEND in counts(profile)


@pytest.mark.parametrize("release", ["clear", "drop"])
def test_code_lives_as_long_as_its_row(new_profile, release):
    function, profile = type(leaf)(leaf.__code__.replace(co_name="fleeting"), {}), new_profile()
    code = weakref.ref(function.__code__)
    profile.runcall(function)
    del function
    assert counts(profile) == {"fleeting": 1}
    assert code() is not None
    if release == "clear":
        profile.clear()
    else:
        del profile
    gc.collect()
    assert code() is None


def test_a_cycle_through_the_timer_is_freed(new_profile):
    class Owner:
        def read(self):
            return 0

    owner = Owner()
    owner.profile = new_profile(owner.read)
    owner.profile.runcall(leaf)
    reference = weakref.ref(owner)
    del owner
    gc.collect()
    assert reference() is None


def test_a_dropped_profiler_records_until_it_is_disabled(new_profile):
    profile = new_profile()
    reference = weakref.ref(profile)
    profile.enable()
    del profile
    gc.collect()
    leaf()
    profile = reference()
    profile.disable()
    assert counts(profile)["leaf"] == 1
    del profile
    assert reference() is None


def allocated():
    # The interpreter's attribute cache holds on to names, up to a fixed number of them.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    return tracemalloc.get_traced_memory()[0]


def growth(action, repeats, warmup=20):
    """Bytes still allocated after `repeats` runs of a warmed-up action."""
    tracemalloc.start()
    try:
        for _ in range(warmup):
            action()
        before = allocated()
        for _ in range(repeats):
            action()
        return allocated() - before
    finally:
        tracemalloc.stop()


def test_memory_does_not_grow_with_calls(new_profile):
    with new_profile():
        grown = growth(branch, 10_000)
    assert grown < 10_000


def test_profilers_leave_no_memory_or_references_behind(new_profile, clock):
    def use():
        profile = new_profile(clock)
        profile.runcall(branch)
        profile.getstats()
        profile.clear()
        profile.runcall(branch)

    def references():
        gc.collect()  # free-threaded builds settle a type's count only here
        return [sys.getrefcount(item) for item in (clock, leaf.__code__, new_profile.func)]

    before = references()
    assert growth(use, 500) < 8_000
    assert references() == before


def test_memory_for_finished_threads_is_bounded(new_profile):
    # The first 256 threads keep records of their own; later ones share one.
    with new_profile(threads="all") as profile:
        grown = growth(lambda: in_threads(branch), 100, warmup=270)
    assert counts(profile)["branch"] == 370
    assert grown < 100_000


MEDDLING = """
    import itertools
    ACTIONS = [
        lambda: profile.clear(),
        lambda: profile.disable(),
        lambda: profile.enable(builtins=False),
        lambda: profile.__init__(),
        lambda: profile.__init__(lambda: 0, 1.0),
        lambda: profile.create_stats(),
        lambda: Profile().runcall(leaf),
        lambda: sys.setprofile(None),
        lambda: gc.collect(0),
    ]
    def meddle():
        if next(steps) == moment:
            try:
                action()
            except (RuntimeError, ValueError):
                pass
        return 0
    def work(depth=2):
        if depth:
            sorted([depth - 1], key=work)
        {in_program}
    sys.unraisablehook = {unraisablehook}
    steps, moment = itertools.count(), -1
    {setup}
    for action, moment in itertools.product(ACTIONS, range(14)):
        steps = itertools.count(-1000)
        profile = Profile({timer})
        steps = itertools.count()
        profile.runcall(work)
        profile.getstats()
        profile.clear()
        steps = itertools.count(-1000)
        profile.disable()
        after = Profile()
        after.runcall(leaf)
        assert counts(after)["leaf"] == 1
    moment = None
    print("survived")
"""

MEDDLERS = {
    "program": {"in_program": "meddle()"},
    "timer": {"timer": "lambda: meddle()"},
    "reading": {"timer": "type('Reading', (), {'__float__': lambda self: float(meddle())})"},
    "finaliser of a reading": {
        "timer": "type('Reading', (float,), {'__del__': lambda self: meddle()})"
    },
    "unraisable hook": {"timer": "str", "unraisablehook": "lambda report: meddle()"},
    "audit hook": {"setup": "sys.addaudithook(lambda event, args: meddle())"},
    "dying code": {
        "setup": "import weakref; watchers = []",
        "in_program": "code = compile('0', '', 'eval'); eval(code); "
        "watchers.append(weakref.ref(code, lambda _: meddle()))",
    },
}


@pytest.mark.parametrize("meddler", MEDDLERS)
def test_any_method_may_be_called_at_any_moment(hook, meddler):
    parts = {"in_program": "", "timer": "", "setup": "", "unraisablehook": "id"}
    assert run_isolated(MEDDLING.format(**parts | MEDDLERS[meddler]), hook) == "survived"


def test_threads_may_call_any_method_at_once(hook):
    source = """
        import threading, time
        sys.setswitchinterval(1e-5)
        def work():
            for _ in range(2000):
                sorted("ab", key=lambda item: leaf() or 0)
        def meddle():
            for _ in range(60):
                for method in profile.enable, profile.getstats, profile.clear, profile.disable:
                    method()
        for timer in None, lambda: time.perf_counter():
            profile = Profile(timer, threads="all")
            threads = [threading.Thread(target=f) for f in (work, meddle, work, meddle)]
            for thread in threads: thread.start()
            for thread in threads: thread.join()
        print(sys.getprofile())
    """
    assert run_isolated(source, hook) == "None"


def test_very_deep_recursion(hook):
    source = """
        sys.setrecursionlimit(300_000)
        def descend(depth): return depth and descend(depth - 1)
        profile = Profile()
        profile.runcall(descend, 200_000)
        print(counts(profile)["descend"])
    """
    assert run_isolated(source, hook) == "200001"


@pytest.mark.parametrize("timer", ["None", "lambda: 0"])
def test_exit_while_enabled(hook, timer):
    source = f"""
        import threading
        def forever():
            while True:
                running.set()
        running = threading.Event()
        Profile({timer}, threads="all").enable()
        threading.Thread(target=forever, daemon=True).start()
        running.wait()
        print("leaving")
        sorted([0], key=sys.exit)
    """
    assert run_isolated(source, hook) == "leaving"


@needs_fork
def test_a_forked_child_inherits_the_profile_and_goes_on(hook):
    source = """
        import threading, warnings
        warnings.simplefilter("ignore")  # about forking with threads
        def busy():
            running.set()
            while not done:
                len("")
        def work():
            leaf()
            child = os.fork()
            if child == 0:
                leaf()
                thread = threading.Thread(target=leaf)
                thread.start()
                thread.join()
            return child
        running, done = threading.Event(), False
        with Profile(threads="all") as profile:
            threading.Thread(target=busy).start()
            running.wait()
            child = work()
        done = True
        if child:
            assert os.waitpid(child, 0)[1] == 0
        print(counts(profile)["work"], counts(profile)["leaf"], flush=True)
    """
    assert run_isolated(source, hook).splitlines() == ["1 3", "1 1"]


def test_init_from_another_thread_does_not_enable_the_profiler_there(new_profile, hook):
    def reconfigure():
        profile.__init__(builtins=True, threads="current", hook=hook)
        leaf()

    with new_profile(builtins=False, threads="current") as profile:
        in_threads(reconfigure)
        len("")
    assert "leaf" not in counts(profile)
    assert LEN in counts(profile)


@pytest.mark.parametrize(
    ("holder", "methods"),
    [("sys", "getstats create_stats"), ("sys.local", "getstats")],
)
def test_a_finalizer_gets_the_figures_after_shutdown_has_emptied_the_modules(holder, methods):
    source = f"""
        import fastlsprof, marshal, os, threading
        class Late:
            def __del__(self, write=os.write):
                for method in self.methods:
                    figures = method() or self.profile.stats
                    write(1, b"%d " % figures.__len__())
        sys.local, sys.kept = threading.local(), (fastlsprof, marshal)
        late = {holder}.late = Late()
        late.profile = fastlsprof.Profile(builtins=False)
        late.profile.runcall(lambda: None)
        late.methods = [getattr(late.profile, name) for name in {methods!r}.split()]
        del late
    """
    assert run_isolated(source).split() == ["1"] * len(methods.split())
