"""However the program ends, the profile arrives and the process ends as it would have."""

import os
import signal

import pytest

from support.command_line import Folder
from support.sampled import needs_sampling
from support.systems import INTERRUPTED, TERMINATED, marked, needs_exec, needs_fork, needs_signals

PRELUDE = """
import atexit, os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs start with it ignored.
def work(): pass
def at_exit(): print("at exit", flush=True)
atexit.register(at_exit)
work()
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    return Folder(tmp_path).with_rounds()


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("sys.exit(3)", 3),
        ("sys.exit('message')", 1),
        ("raise ValueError('bad') from KeyError(1)", 1),
        ("raise BrokenPipeError", 1),
        ("sys.excepthook = lambda k, v, tb: print(tb.tb_lineno, tb.tb_next); 1 / 0", 1),
        ("sys.excepthook = lambda *args: [][0]; 1 / 0", 1),
        ("signal.raise_signal(signal.SIGINT)", INTERRUPTED),
        ("print('never flushed'); signal.raise_signal(signal.SIGTERM)", TERMINATED),
        ("print('never flushed'); os._exit(4)", 4),
        ("print('never flushed'); os._exit(status=4)", 4),
        ("os._exit('4')", 1),
        ("os._exit(2**40)", 1),
        *marked(
            needs_exec,
            ("print('never flushed'); os.execlp('sh', 'sh', '-c', 'echo new; exit 5')", 5),
            ("os.execve('/bin/sh', ['sh', '-c', 'exit 5'], {})", 5),
        ),
        ("os.execv('absent', ['absent'])", 1),
        ("os.execv('/bin/sh', [])", 1),
        ("signal.signal(signal.SIGTERM, 'neither')", 1),
        ("os.mkdir(d := str(os.getpid())); os.chdir(d)", 0),
    ],
)
def test_endings(folder, ending, status):
    folder.write(PRELUDE + ending)
    assert folder.run_both_ways("app.py")[0] == status
    assert folder.calls()["work"] == 1
    assert "at_exit" not in folder.calls()


def test_the_traceback_of_a_module(folder):
    folder.write("1 / 0")
    assert folder.run_both_ways("-m", "app")[0] == 1


def test_a_syntax_error_gives_no_profile(folder):
    folder.write("def")
    assert folder.run_both_ways("app.py")[0] == 1
    assert not (folder.path / "out.prof").exists()


def test_a_program_that_handles_sigterm_finds_the_default_in_place(folder):
    folder.write("""
        import signal
        print(signal.getsignal(signal.SIGTERM) is signal.SIG_DFL)
        def on_sigterm(*args): print("handled")
        print(repr(signal.signal(signal.SIGTERM, on_sigterm)))
        signal.raise_signal(signal.SIGTERM)
    """)
    assert folder.run_both_ways("app.py") == (0, "True\n<Handlers.SIG_DFL: 0>\nhandled\n", "")
    assert folder.calls()["on_sigterm"] == 1


@needs_signals
def test_sigterm_ends_a_c_call_that_never_returns(folder):
    folder.write("""
        import ctypes, itertools, os, signal
        # One C call sends the signal and then spins, never letting a Python handler run.
        kill = ctypes.CDLL(None).kill
        sum(itertools.chain(map(kill, [os.getpid()], [signal.SIGTERM]), itertools.repeat(0)))
    """)
    launcher = "import fastlsprof._cli as f, fastlsprof._os.exits as e; e.GRACE_SECONDS = 1; "
    launcher += "f.main(['app.py'])"
    assert folder.python("-c", launcher) == (-signal.SIGTERM, "", "")


def test_sigterm_during_the_report_lets_it_finish(folder):
    folder.write("""
        import signal, sys
        class Output:
            def flush(self): signal.raise_signal(signal.SIGTERM)
        sys.stdout = Output()
    """)
    status, output, _ = folder.profile("app.py")
    assert status == TERMINATED
    assert output.count("app.py:1(<module>)") == 1


@needs_fork
@pytest.mark.parametrize(
    ("child", "status"),
    [
        ("pass", 0),
        ("sys.exit(4)", 4),
        ("os._exit(4)", 4),
        ("os.execlp('true', 'true')", 0),
        ("signal.raise_signal(signal.SIGTERM)", -signal.SIGTERM),
        ("signal.signal(15, signal.SIG_DFL); signal.raise_signal(15)", -signal.SIGTERM),
    ],
)
def test_a_forked_child_delivers_nothing(folder, child, status):
    folder.write(f"""
        import os, signal, sys
        if os.fork():
            print(os.waitstatus_to_exitcode(os.wait()[1]))
        else:
            {child}
    """)
    _, output, _ = folder.profile("app.py")
    assert output.startswith(f"{status}\n")
    assert output.count("function calls") == 1


@pytest.mark.parametrize(
    "change",
    [
        "sys.stdout.close()",
        "sys.stdout = None",
        "sys.stdout = io.StringIO()",
        "sys.stdout = io.TextIOWrapper(sys.stdout.detach())",
        "sys.stdout.reconfigure(encoding='ascii')",
    ],
)
def test_the_report_reaches_the_real_stdout(folder, change):
    folder.write(f"import io, sys\ndef café(): print('first')\ncafé()\n{change}")
    status, output, errors = folder.profile("app.py")
    assert (status, errors) == (0, "")
    assert output.startswith("first\n")
    assert "app.py:2(caf" in output


@pytest.mark.parametrize(
    ("source", "status"), [("print(1)", 32), ("pass", 32), ("raise SystemExit(3)", 3)]
)
def test_a_broken_pipe_is_quiet(folder, source, status):
    folder.write(source)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        assert folder.profile("app.py", stdout=pipe) == (status, None, "")


def test_a_destination_that_goes_away(folder):
    (folder.path / "gone").mkdir()
    folder.write("import os; os.rmdir('gone')")
    message = "fastlsprof: cannot write 'gone/out': No such file or directory\n"
    assert folder.profile("-o", "gone/out", "app.py") == (1, "", message)


@pytest.mark.parametrize(
    "handling",
    [
        "signal.signal(15, signal.signal(15, print))",
        "signal.signal(15, signal.SIG_IGN); signal.signal(15, signal.SIG_DFL)",
        *marked(
            needs_signals,
            "import asyncio; loop = asyncio.new_event_loop(); loop.add_signal_handler(15, print);"
            " loop.remove_signal_handler(15)",
        ),
    ],
)
def test_sigterm_after_the_default_is_restored(folder, handling):
    ending = "print(repr(signal.getsignal(15)), flush=True); signal.raise_signal(15); input()"
    folder.write(f"{PRELUDE}{handling}\n{ending}")
    assert folder.run_both_ways("app.py") == (TERMINATED, "<Handlers.SIG_DFL: 0>\n", "")
    assert folder.calls()["work"] == 1


RECORDERS = [
    [],
    ["--subprocesses"],
    ["--scopes"],
    pytest.param(["--sample"], marks=needs_sampling),
]
STILL_OPEN = """
import os, signal, threading, time, fastlsprof
from rounds import sample_now
def on_thread(function, *arguments):
    threading.Thread(target=function, args=arguments).start()
    time.sleep(30)
def still_open():
    with fastlsprof.scope("still_open"):
        sample_now()
        {}
still_open()
"""


@pytest.mark.parametrize("options", RECORDERS)
@pytest.mark.parametrize(
    "ending",
    [
        "os._exit(7)",
        "on_thread(os._exit, 7)",
        *marked(needs_exec, "on_thread(os.execlp, 'sh', 'sh', '-c', 'exit 7')"),
    ],
)
def test_an_abrupt_ending_keeps_open_calls_and_adds_none(folder, options, ending):
    folder.write(STILL_OPEN.format(ending))
    assert folder.profile(*options, "-o", "out.prof", "app.py") == (7, "", "")
    assert "still_open" in folder.calls()
    assert not [key for key in folder.stats() if "_run" + os.sep in key[0] or "_cli" in key[0]]


@pytest.mark.parametrize(
    "ending", ["os._exit(7)", *marked(needs_exec, "os.execlp('sh', 'sh', '-c', 'exit 7')")]
)
def test_the_table_comes_once_before_an_abrupt_ending(folder, ending):
    folder.write("raise SystemExit('the program has a module of this name')", "array.py")
    folder.write(f"import os\ndef still_open(): print('never flushed'); {ending}\nstill_open()")
    status, output, errors = folder.profile("app.py")
    assert (status, errors) == (7, "")
    assert output.count("app.py:2(still_open)") == 1
    assert output.count("function calls") == 1
    assert "never flushed" not in output


FAILED_EXEC = """
import os
def step(): pass
def main():
    step()
    os.close(os.open("junk", os.O_CREAT, 0o755))
    try:
        os.execv("junk", ["junk"])
    except OSError:
        step()
main()
"""


def test_a_failed_exec_leaves_the_profile_whole(folder):
    folder.write(FAILED_EXEC)
    folder.run_both_ways("app.py")
    (callers,) = (row[4] for key, row in folder.stats().items() if key[2] == "step")
    assert {key[2]: edge[0] for key, edge in callers.items()} == {"main": 2}
    assert folder.calls()["main"] == folder.calls()[f"<built-in method {os.name}.execv>"] == 1
    status, output, errors = folder.profile("app.py")
    assert (status, output.count("function calls")) == (0, 2)
    assert "exec failed" in errors


def test_the_handlers_of_the_program_wait_for_the_delivery(folder):
    folder.write("""
        import signal, sys
        class Output:
            def flush(self):
                sys.stdout = sys.__stdout__
                signal.raise_signal(signal.SIGINT)
        signal.signal(signal.SIGINT, lambda *_: sys.exit(6))
        sys.stdout = Output()
    """)
    status, output, _ = folder.profile("app.py")
    assert (status, output.count("function calls")) == (6, 1)


def test_intercepted_builtins_look_the_same(folder):
    folder.write("""
        import inspect, os, pickle
        for builtin in os._exit, os.execve, getattr(os, 'fork', os.execv):
            print(builtin, builtin.__module__, builtin.__doc__, inspect.signature(builtin))
            print(pickle.loads(pickle.dumps(builtin)) is builtin, builtin in os.supports_fd)
    """)
    assert folder.run_both_ways("app.py")[0] == 0
