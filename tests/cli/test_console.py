"""In a console of Windows, made for the test and never shown."""

import subprocess
import sys

import pytest

from support import PATIENCE
from support.systems import INTERRUPTED, needs_windows

pytestmark = needs_windows

# Runs the command in its console, and saves the status and the screen.
HOST = """
import ctypes, msvcrt, signal, subprocess, sys
from ctypes import wintypes
kernel = ctypes.windll.kernel32
kernel.SetConsoleCtrlHandler(None, False)  # A build server may have Ctrl-C ignored.
signal.signal(signal.SIGINT, lambda *_: None)
with open("CONOUT$", "wb") as console:
    handle = wintypes.HANDLE(msvcrt.get_osfhandle(console.fileno()))
    assert kernel.SetConsoleMode(handle, 3)  # line ends and wrapping, but no escape sequences
    command = [sys.executable, "-m", "fastlsprof", *sys.argv[1:]]
    status = subprocess.call(command, stdout=console, stderr=console)
    screen, count = ctypes.create_unicode_buffer(9000), wintypes.DWORD()
    assert kernel.ReadConsoleOutputCharacterW(handle, screen, 8999, 0, ctypes.byref(count))
with open("screen", "w", encoding="utf-8") as file:
    print(status, screen.value, file=file)
"""


@pytest.fixture
def in_console(folder, monkeypatch):
    for name in "NO_COLOR", "TERM", "PYTHONIOENCODING":
        monkeypatch.delenv(name, raising=False)

    def run(*arguments):
        host = subprocess.run(
            [sys.executable, "-c", HOST, *arguments],
            cwd=folder.path,
            creationflags=subprocess.CREATE_NO_WINDOW,
            capture_output=True,
            timeout=PATIENCE,
        )
        assert (host.returncode, host.stderr) == (0, b"")
        status, _, screen = (folder.path / "screen").read_text("utf-8").partition(" ")
        return int(status), screen

    return run


def test_a_classic_console_gets_any_letter_and_no_escapes(folder, in_console):
    folder.write("def ждщ(): pass\nждщ()")
    status, screen = in_console("--tree", "-n0", "app.py")
    assert status == 0
    assert "ждщ" in screen
    assert "[0m" not in screen


def test_ctrl_c(folder, in_console):
    folder.write("""
        import os, signal, time
        def wait():
            os.kill(0, signal.CTRL_C_EVENT)  # to this console's processes
            while True: time.sleep(0.01)
        wait()
    """)
    status, screen = in_console("-o", "out.prof", "app.py")
    assert status == INTERRUPTED
    assert "KeyboardInterrupt" in screen
    assert folder.calls()["wait"] == 1
