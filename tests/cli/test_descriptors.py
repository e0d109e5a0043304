"""Our output goes where the user's streams were, and never into a file of the program's."""

import os
import subprocess
import sys

import pytest

import fastlsprof
from support import in_threads
from support.systems import WINDOWS, needs_fork

REDIRECT = """
import os
own = os.open("own", os.O_WRONLY | os.O_CREAT)
for number in {}:
    os.dup2(own, number)
os.write(own, b"mine")
"""


@pytest.mark.parametrize("ending", ["", "os._exit(0)"])
@pytest.mark.parametrize(
    "options", [[], ["--subprocesses"], ["--format", "collapsed", "-o", "/dev/fd/1"]]
)
def test_the_report_follows_the_stream(folder, options, ending):
    folder.write(REDIRECT.format("1, 2") + ending)
    status, output, _ = folder.profile(*options, "app.py")
    assert (status, (folder.path / "own").read_text()) == (0, "mine")
    assert "app.py" in output


def test_the_report_stays_out_of_the_programs_pipe(folder):
    folder.write("import os; reader, writer = os.pipe(); os.dup2(writer, 1)")
    status, output, errors = folder.profile("app.py")
    assert (status, errors) == (0, "")
    assert "app.py:1(<module>)" in output


def test_a_report_with_nowhere_to_go_is_explained(folder):
    limit = 1024 if WINDOWS else min(1024, os.sysconf("SC_OPEN_MAX"))
    folder.write(REDIRECT.format(f"1, *range(own + 1, {limit})"))
    status, output, errors = folder.profile("app.py")
    assert (status, output, (folder.path / "own").read_text()) == (1, "", "mine")
    assert "closed or redirected descriptor 1; use -o FILE" in errors


def test_a_message_stays_out_of_the_programs_file(folder):
    (folder.path / "gone").mkdir()
    folder.write(REDIRECT.format("[2]") + "os.rmdir('gone')")
    assert folder.profile("-o", "gone/out", "app.py")[0] == 1
    assert (folder.path / "own").read_text() == "mine"


@needs_fork
def test_the_copies_shift_no_number_and_reach_no_child(folder):
    folder.write("""
        import os
        print([os.dup(0) for _ in range(20)], flush=True)
        os.system("ls /dev/fd")
        os.wait() if os.fork() else (print(os.listdir("/dev/fd"), flush=True), os._exit(0))
    """)
    assert folder.profile("app.py")[1].startswith(folder.python("app.py")[1])


def test_pipes_that_no_report_needs_close_with_the_program(folder, monkeypatch):
    # On Windows a virtual environment's Python is a launcher, which would keep them open.
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(fastlsprof.__path__[0]))
    folder.write("import os; os.close(1); os.close(2); os.read(0, 1)")
    command = [
        sys._base_executable if WINDOWS else sys.executable,
        "-m",
        "fastlsprof",
        "-o",
        "out.prof",
        "app.py",
    ]
    with subprocess.Popen(command, cwd=folder.path, stdin=-1, stdout=-1, stderr=-1) as process:
        for pipe in process.stdout, process.stderr:
            in_threads(pipe.peek)  # which gives up in the end
            assert pipe.read() == b""
        assert process.poll() is None
    assert process.returncode == 0
