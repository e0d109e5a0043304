"""A signal that ends the program leaves its profile, and any other means what it did."""

import os
import signal
import subprocess
import sys

import pytest

from support.systems import needs_fork, needs_signals, needs_windows

PRELUDE = """
import os, signal, sys, time
if os.name != "nt":
    import resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
def work(): pass
work()
"""
ENDING = ["SIGHUP", "SIGINT", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGXCPU"]


@pytest.fixture
def hangups():
    """Set what children inherit for SIGHUP, which is ignored if the tests run under nohup."""
    previous = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield lambda action: signal.signal(signal.SIGHUP, action)
    signal.signal(signal.SIGHUP, previous)


@needs_signals
@pytest.mark.parametrize("name", ENDING)
def test_the_profile_comes_before_death(folder, name):
    ending = f"signal.signal(signal.{name}, signal.SIG_DFL); os.kill(os.getpid(), signal.{name})"
    folder.write(f"{PRELUDE}{ending}; time.sleep(50)")
    assert folder.run_both_ways("app.py") == (-getattr(signal, name), "", "")
    assert folder.calls()["work"] == 1


@needs_fork
def test_a_terminal_that_closes_keeps_the_children_too(folder, hangups):
    child = "print('ready', flush=True); time.sleep(50)"
    folder.write(PRELUDE + child, "child.py")
    folder.write(PRELUDE + "import subprocess; subprocess.run([sys.executable, 'child.py'])")
    terminal, inside = os.openpty()
    leader = "import os, sys; os.login_tty(0); os.execv(sys.executable, sys.argv[1:])"
    command = [sys.executable, "-m", "fastlsprof", "-o", "out.prof", "app.py"]
    command.insert(3, "--subprocesses")
    with subprocess.Popen(
        [sys.executable, "-c", leader, *command], stdin=inside, cwd=folder.path
    ) as process:
        os.close(inside)
        assert os.read(terminal, 1) == b"r"
        os.killpg(process.pid, signal.SIGHUP)  # as a shell passes it on to its jobs
        os.close(terminal)
    assert process.returncode == -signal.SIGHUP
    assert sum(row[1] for key, row in folder.stats().items() if key[2] == "work") == 2


@needs_signals
def test_an_ignored_hangup_stays_ignored(folder, hangups):
    hangups(signal.SIG_IGN)
    folder.write(f"{PRELUDE}signal.raise_signal(signal.SIGHUP); work()")
    assert folder.run_both_ways("app.py") == (0, "", "")
    assert folder.calls()["work"] == 2


@needs_signals
def test_a_handler_from_c_is_neither_replaced_nor_removed(folder):
    folder.write("""
        import faulthandler, os, signal, fastlsprof
        null = open(os.devnull, "w")
        faulthandler.register(signal.SIGUSR1, null)
        with fastlsprof.Continuous(fastlsprof.Profile(), 100, id):
            faulthandler.register(signal.SIGUSR2, null)
            signal.raise_signal(signal.SIGUSR1)
        signal.raise_signal(signal.SIGUSR2)
    """)
    assert folder.python("app.py") == (0, "", "")


@needs_signals
def test_a_library_may_call_the_handler_that_it_replaced(folder, hangups):
    folder.write("""
        import ctypes, signal
        install = ctypes.CDLL(None).signal
        install.restype = ctypes.c_void_p
        Handler = ctypes.CFUNCTYPE(None, ctypes.c_int)
        handler = Handler(lambda number: previous and Handler(previous)(number))
        previous = install(signal.SIGHUP, handler)
        signal.raise_signal(signal.SIGHUP)
    """)
    assert folder.run_both_ways("app.py") == (0, "", "")


def test_a_simulated_signal_is_not_fatal(folder):
    folder.write(f"{PRELUDE}import _thread; _thread.interrupt_main(signal.SIGTERM); work()")
    assert folder.run_both_ways("app.py") == (0, "", "")
    assert folder.calls()["work"] == 2


@needs_windows
def test_a_raised_sigbreak(folder):
    folder.write(f"{PRELUDE}signal.raise_signal(signal.SIGBREAK); time.sleep(50)")
    assert folder.run_both_ways("app.py")[0] == 3
    assert folder.calls()["work"] == 1


@needs_windows
def test_ctrl_break_during_a_wait(folder):
    # Windows delivers the event by calling this function on a new thread.
    folder.write(f"""{PRELUDE}
import ctypes, threading
threading.Thread(target=ctypes.windll.kernel32.CtrlRoutine, args=[signal.CTRL_BREAK_EVENT]).start()
time.sleep(50)
print("survived")
""")
    assert folder.run_both_ways("app.py")[1:] == ("", "")
    assert folder.calls()["work"] == 1
