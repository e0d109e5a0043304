"""Scopes among what only Windows has: its last error, its fibres and its way to end a process."""

import os
import sys

import pytest

from support import run_isolated
from support.systems import needs_windows

pytestmark = needs_windows


@pytest.mark.skipif("FASTLSPROF_TEST_EXAMPLE" not in os.environ, reason=".ci/cross builds it")
def test_the_example_extension_marks_scopes():
    source = """
        sys.path.insert(0, os.environ["FASTLSPROF_TEST_EXAMPLE"])
        import primes
        with fastlsprof.Scopes() as scopes:
            primes.count(100, print)
        print(*sorted(f.name for f in scopes.recording().functions if f.name != "OVERHEAD"))
    """
    assert run_isolated(source).split() == ["25", "count", "count", "search"]  # a row for a phase


def test_marks_keep_the_last_error():
    """The first mark of a thread asks the most of the system."""
    source = """
        import ctypes, threading
        from ctypes import c_char_p, c_uint, c_void_p
        find = ctypes.PYFUNCTYPE(ctypes.POINTER(c_void_p), c_char_p, ctypes.c_int)
        api = find(("PyCapsule_Import", ctypes.pythonapi))(b"fastlsprof._core.c_api", 0)
        def entry(index, *types): return ctypes.CFUNCTYPE(*types, use_last_error=True)(api[index])
        begin = entry(2, c_void_p, c_char_p, c_char_p, c_char_p, c_uint)
        end = entry(3, None, c_void_p)
        replace = entry(4, None, c_void_p, c_char_p, c_char_p, c_char_p, c_uint)
        def mark():
            ctypes.set_last_error(1234)
            owner = begin(b"work", None, None, 0)
            replace(owner, b"work", None, b"later", 0)
            end(owner)
            print(bool(owner), ctypes.get_last_error())
        with fastlsprof.Scopes():
            thread = threading.Thread(target=mark)
            thread.start()
            thread.join()
    """
    assert run_isolated(source).split() == ["True", "1234"]


def test_the_process_ends_while_another_thread_reads():
    """Windows kills that thread, which often holds the recorder's locks."""
    source = """
        import ctypes, threading
        from ctypes import byref, c_int64, c_void_p
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateWaitableTimerW.restype = c_void_p
        fastlsprof.Scopes().enable()
        for number in range(20_000):
            with fastlsprof.scope(str(number)): pass
        reading = threading.Event()
        def read():
            while True:
                fastlsprof._core.scopes_read(False)
                reading.set()
        threading.Thread(target=read, daemon=True).start()
        reading.wait()
        print("ending", flush=True)
        # A timer makes the call, as this thread has the GIL only between two readings.
        timer = c_void_p(kernel.CreateWaitableTimerW(None, False, None))
        soon = byref(c_int64(-500_000))
        assert kernel.SetWaitableTimer(timer, soon, 0, kernel.ExitProcess, None, False)
        kernel.SleepEx(-1, True)
    """
    assert {run_isolated(source) for _ in range(5)} == {"ending"}


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="Python insists on its thread's own stack")
def test_a_thread_keeps_its_scopes_when_another_deletes_its_old_fibre():
    source = """
        import ctypes, threading
        from ctypes import c_void_p
        kernel = ctypes.WinDLL("kernel32")
        kernel.ConvertThreadToFiber.restype = kernel.CreateFiber.restype = c_void_p
        switched, deleted, marked, never = (threading.Event() for _ in range(4))
        @ctypes.WINFUNCTYPE(None, c_void_p)
        def in_new_fibre(_):
            switched.set()
            deleted.wait()
            with fastlsprof.scope("inner"): pass
            marked.set()
            never.wait()
        def in_old_fibre():
            global old
            old = c_void_p(kernel.ConvertThreadToFiber(None))
            with fastlsprof.scope("outer"):
                kernel.SwitchToFiber(c_void_p(kernel.CreateFiber(None, in_new_fibre, None)))
        gc.disable()  # which might look into the stack that goes
        scopes = fastlsprof.Scopes()
        scopes.enable()
        threading.Thread(target=in_old_fibre, daemon=True).start()
        switched.wait()
        kernel.DeleteFiber(old)
        deleted.set()
        marked.wait()
        tops = {top.function.name: top for top in scopes.recording().tree.children}
        print(*(below.function.name for below in tops["outer"].children), flush=True)
        os._exit(0)
    """
    assert "inner" in run_isolated(source).split()
