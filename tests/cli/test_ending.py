"""However the program ends, the profile arrives and the process ends as it would have."""

import os
import signal

import pytest

from support.command_line import Folder

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")

PRELUDE = """
import atexit, os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs start with it ignored.
def work(): pass
def at_exit(): print("at exit", flush=True)
atexit.register(at_exit)
work()
"""


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("sys.exit(3)", 3),
        ("sys.exit('message')", 1),
        ("raise ValueError('bad') from KeyError(1)", 1),
        ("raise BrokenPipeError", 1),
        ("sys.excepthook = lambda k, v, tb: print(tb.tb_lineno, tb.tb_next); 1 / 0", 1),
        ("sys.excepthook = lambda *args: [][0]; 1 / 0", 1),
        ("signal.raise_signal(signal.SIGINT)", -signal.SIGINT),
        ("signal.raise_signal(signal.SIGTERM)", -signal.SIGTERM),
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


def test_sigterm_ends_a_c_call_that_never_returns(folder):
    folder.write("""
        import ctypes, itertools, os, signal
        # One C call sends the signal and then spins, never letting a Python handler run.
        kill = ctypes.CDLL(None).kill
        sum(itertools.chain(map(kill, [os.getpid()], [signal.SIGTERM]), itertools.repeat(0)))
    """)
    launcher = "import fastlsprof._cli as f, fastlsprof._run.ending as e; e.GRACE_SECONDS = 1; "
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
    assert status == -signal.SIGTERM
    assert output.count("app.py:1(<module>)") == 1


@pytest.mark.parametrize(
    ("child", "status"),
    [("pass", 0), ("sys.exit(4)", 4), ("signal.raise_signal(signal.SIGTERM)", -signal.SIGTERM)],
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


@pytest.mark.parametrize(("source", "status"), [("pass", 32), ("raise SystemExit(3)", 3)])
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
