"""Processes to look into."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

# Each thread stays on one line for ever. Isolated, the process cannot import fastlsprof.
DEADLOCKED = """\
import sys, threading, time
first, second, meeting = threading.Lock(), threading.Lock(), threading.Barrier(3)

def take(one, other):
    with one:
        meeting.wait()
        other.acquire()

threading.Thread(target=take, args=(first, second), name="left", daemon=True).start()
right = threading.Thread(target=take, args=(second, first), name="r\\xe9\\u4e16", daemon=True)
vars(right)
right.start()
meeting.wait()
def wait():
    print(flush=True); sys.stdin.read()
while [f.f_lineno for f in sys._current_frames().values()].count(7) < 2: time.sleep(0.001)
wait()
"""


@contextmanager
def running(folder, source, python=(sys.executable,), **options):
    """A process that has printed its first line. It ends with its standard input, or the block."""
    script = folder / "target.py"
    script.write_text(source, encoding="utf-8")
    time.sleep(2 / os.sysconf("SC_CLK_TCK"))  # so that the script is plainly the older
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*python, "-I", "-S", script], **pipes, **options) as process:
        try:
            process.first_line = process.stdout.readline()
            yield process
        finally:
            process.kill()
