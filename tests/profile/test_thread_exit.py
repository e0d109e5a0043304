"""Threads that end, or vanish, at an awkward moment."""

import sys
import threading

import fastlsprof
from support import PATIENCE, in_threads, leaf, rows, run_isolated
from support.systems import needs_fork


def test_a_finalizer_that_runs_as_its_thread_ends_is_one_call(new_profile):
    local = threading.local()
    closing, may_close = threading.Event(), threading.Event()

    class Connection:
        def __del__(self):
            closing.set()
            may_close.wait(PATIENCE)
            leaf()

    with new_profile(threads="all") as profile:
        thread = threading.Thread(target=lambda: setattr(local, "connection", Connection()))
        thread.start()
        closing.wait(PATIENCE)
        in_threads(int)  # another thread comes and goes meanwhile
        may_close.set()
        thread.join()
    assert all(entry.totaltime >= 0 for entry in profile.getstats())
    (finalizer,) = (e for e in profile.getstats() if e.code is Connection.__del__.__code__)
    assert finalizer.callcount == 1
    assert leaf.__code__ in [callee.code for callee in finalizer.calls]


STUCK_WHILE_CHANGING_HOOKS = """
import threading, warnings
warnings.simplefilter("ignore")
running, stuck, never = threading.Event(), threading.Event(), threading.Event()
def audit(event, args):
    if event == "sys.setprofile" and threading.current_thread().name == "stuck":
        stuck.set()
        never.wait()
def enable():
    Profile(threads="current").enable()
    running.set()
    never.wait()
sys.addaudithook(audit)
threading.Thread(target=lambda: running.wait() and enable(), name="stuck", daemon=True).start()
threading.Thread(target=enable, daemon=True).start()
stuck.wait()
"""


def test_the_interpreter_exits_while_a_daemon_is_changing_hooks():
    assert run_isolated(STUCK_WHILE_CHANGING_HOOKS + "print('end')", "setprofile") == "end"


@needs_fork
def test_a_child_forked_while_a_thread_is_changing_hooks_can_profile():
    source = """
if os.fork() == 0:
    profile = Profile(threads="current")
    profile.runcall(leaf)
    os._exit(counts(profile)["leaf"])
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run_isolated(STUCK_WHILE_CHANGING_HOOKS + source, "setprofile") == "1"


def test_calls_whose_returns_went_unseen_end_with_their_thread(clock):
    def unhook():
        clock.now += 1
        sys.setprofile(None)

    with fastlsprof.Profile(clock, 1.0, threads="all", hook="setprofile") as profile:
        in_threads(unhook)
        clock.now += 500
    assert [e[1:4] for e in profile.getstats() if e.code is unhook.__code__] == [(1, 0, 1)]


def test_two_threads_that_close_abandoned_calls_do_not_turn_time_back(new_profile, clock):
    overtaken, finished = threading.Event(), threading.Event()
    delays = []  # each comes between one reading of the timer and its use

    def timer():
        reading = clock()
        if delays:
            delays.pop(0)()
        return reading

    def start_and_stop():
        profile.enable()
        profile.disable()

    def let_rival_overtake():
        clock.now += 10
        rival.start()
        overtaken.wait(PATIENCE)

    def hold_rival():
        overtaken.set()
        finished.wait(PATIENCE)

    def stop():
        delays.extend([let_rival_overtake, int, hold_rival])
        profile.disable()

    profile = new_profile(timer, 1.0, threads="current", builtins=False)
    rival = threading.Thread(target=start_and_stop)
    profile.runcall(lambda: stop())
    finished.set()
    rival.join()
    assert [rows(profile)[name][3:5] for name in ("stop", "<lambda>")] == [(10, 10), (10, 0)]
