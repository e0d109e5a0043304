"""Threads that end, or vanish, at an awkward moment."""

import os
import threading

import pytest

from support import PATIENCE, in_threads, leaf, run_isolated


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


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_while_a_thread_is_changing_hooks_can_profile():
    source = """
if os.fork() == 0:
    profile = Profile(threads="current")
    profile.runcall(leaf)
    os._exit(counts(profile)["leaf"])
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run_isolated(STUCK_WHILE_CHANGING_HOOKS + source, "setprofile") == "1"
