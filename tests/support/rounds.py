"""Waiting to be sampled, for code that has no Sampler at hand. A child gets a copy of this file."""

import os
from time import sleep

WAKINGS = 12  # several rounds' worth, even if the thread has to pause within one


def wakings(pid):
    """How often each sampling thread has slept, which it does between any two rounds."""
    found = {}
    for thread in os.listdir(f"/proc/{pid}/task"):
        try:
            with open(f"/proc/{pid}/task/{thread}/status", "rb") as file:
                status = file.read()
        except OSError:
            continue  # It has ended.
        if status.startswith(b"Name:\tfastlsprof\n") and int(thread) != pid:
            found[thread] = int(status.partition(b"\nvoluntary_ctxt_switches:")[2].split()[0])
    return found


def until_sampled(pid=None):
    """Yield until each sampler that runs in that process, or in this one, has taken samples."""
    pid = pid or os.getpid()
    before = wakings(pid) if os.path.exists("/proc/self/task") else {}
    while before:
        yield
        now = wakings(pid)
        before = {t: n for t, n in before.items() if t in now and now[t] < n + WAKINGS}


def linger(pid=None):
    for _ in until_sampled(pid):
        sleep(0.005)
