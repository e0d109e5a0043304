"""Waiting to be sampled, for code that has no Sampler at hand. A child gets a copy of this file."""

import os
import sys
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


def samples():
    """What each running sampler of wall time holds, which every round changes."""
    threads = sys.modules.get("fastlsprof._recorders.thread_sampler")
    contexts = sys.modules.get("fastlsprof._recorders.context_sampler")
    followers = list(contexts._following.values()) if contexts else []
    samplers = threads._running.samplers - {f._source.sampler for f in followers} if threads else ()
    found = {each: each._engine.export() for each in samplers if each._clock == "wall"}
    return found | {each: each._subscription.export(None, False) for each in followers}


def until_samples_change():
    """For a system that does not tell when threads wake."""
    for _ in range(WAKINGS // 2):
        unchanged = samples()
        while unchanged:
            yield
            now = samples()
            unchanged = {each: held for each, held in unchanged.items() if now.get(each) == held}


def until_sampled(pid=None):
    """Yield until each sampler that runs in that process, or in this one, has taken samples."""
    if sys.platform != "linux":
        yield from until_samples_change()
        return
    pid = pid or os.getpid()
    before = wakings(pid)
    while before:
        yield
        now = wakings(pid)
        before = {t: n for t, n in before.items() if t in now and now[t] < n + WAKINGS}


def linger(pid=None):
    for _ in until_sampled(pid):
        sleep(0.005)
