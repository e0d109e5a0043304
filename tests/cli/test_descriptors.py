"""Our output goes where the user's streams were, and never into a file of the program's."""

import os
import select
import subprocess
import sys

import pytest

from support import PATIENCE

pytestmark = pytest.mark.skipif(os.name != "posix", reason="copies are kept on POSIX only")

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


def test_a_report_with_nowhere_to_go_is_explained(folder):
    folder.write(REDIRECT.format("1, *range(own + 1, min(1024, os.sysconf('SC_OPEN_MAX')))"))
    status, output, errors = folder.profile("app.py")
    assert (status, output, (folder.path / "own").read_text()) == (1, "", "mine")
    assert "closed or redirected descriptor 1; use -o FILE" in errors


def test_a_message_stays_out_of_the_programs_file(folder):
    (folder.path / "gone").mkdir()
    folder.write(REDIRECT.format("[2]") + "os.rmdir('gone')")
    assert folder.profile("-o", "gone/out", "app.py")[0] == 1
    assert (folder.path / "own").read_text() == "mine"


def test_the_copies_shift_no_number_and_reach_no_child(folder):
    folder.write("""
        import os
        print([os.dup(0) for _ in range(20)], flush=True)
        os.system("ls /dev/fd")
        os.wait() if os.fork() else (print(os.listdir("/dev/fd"), flush=True), os._exit(0))
    """)
    assert folder.profile("app.py")[1].startswith(folder.python("app.py")[1])


def test_pipes_that_no_report_needs_close_with_the_program(folder):
    folder.write("import os; os.close(1); os.close(2); os.read(0, 1)")
    command = [sys.executable, "-m", "fastlsprof", "-o", "out.prof", "app.py"]
    with subprocess.Popen(command, cwd=folder.path, stdin=-1, stdout=-1, stderr=-1) as process:
        for pipe in process.stdout, process.stderr:
            assert select.select([pipe], [], [], PATIENCE)[0]
            assert pipe.read() == b""
        assert process.poll() is None
    assert process.returncode == 0
