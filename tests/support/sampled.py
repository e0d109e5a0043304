"""What the sampler's tests share. They wait for samples, and never count on a number of them."""

import itertools
import threading
import time
import warnings
from collections import Counter
from contextlib import contextmanager

import pytest

import fastlsprof
from support import PATIENCE, run_isolated

INTERVAL = 0.0002

needs_sampling = pytest.mark.skipif(
    not hasattr(fastlsprof._core, "Sampler"), reason="needs the sampler"
)


def new_sampler(**options):
    return fastlsprof.Sampler(INTERVAL, **{"capacity": 50_000, **options})


def read(sampler):
    """Any run may lose a sample to a stack that would not keep still."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*kept changing")
        return sampler.recording()


def nap():
    time.sleep(0.002)


def read_when(sampler, enough, work=nap):
    """Repeat work() under the sampler until a recording satisfies enough(), and return that.

    Each turn is longer than the last: its first sample copies every name, and can outlast work().
    """
    deadline = time.monotonic() + PATIENCE
    for turn in itertools.count(1):
        with sampler:
            for _ in range(turn):
                work()
        if enough(recording := read(sampler)):
            return recording
        assert time.monotonic() < deadline, recording.report()


def samples(recording, name):
    return sum(function.calls for function in recording.functions if function.name == name)


def has(name, count=5):
    return lambda recording: samples(recording, name) >= count


def stacks(recording):
    """Samples by stack: a tuple of (name, file, line), outermost first."""
    found = Counter()
    pending = [((), recording.lines.tree)] if recording.functions else []
    while pending:
        stack, node = pending.pop()
        if own := node.calls - sum(child.calls for child in node.children):
            found[stack] = own
        for child in node.children:
            function = child.function
            pending.append(((*stack, (function.name, function.file, function.line)), child))
    return found


def park(arrived, gate):
    arrived.release()
    with gate:
        pass


@contextmanager
def parked(*names, route=lambda stay: stay()):
    """A thread for each name, held inside park(), which it gets to through route()."""
    arrived, gate = threading.Semaphore(0), threading.Lock()
    threads = [
        threading.Thread(target=route, args=[lambda: park(arrived, gate)], name=name)
        for name in names
    ]
    with gate:
        for thread in threads:
            thread.start()
            assert arrived.acquire(timeout=PATIENCE)
        yield threads
    for thread in threads:
        thread.join()


CHILD_PRELUDE = """\
import itertools, time, warnings
warnings.simplefilter("error")
warnings.filterwarnings("ignore", ".*kept changing")
def Sampler(**options): return fastlsprof.Sampler(0.0002, capacity=50_000, **options)
def names(sampler): return {f.name for f in sampler.recording().functions}
def one(): time.sleep(0.005)
def two(): time.sleep(0.005)
def until_seen(sampler, work):
    for turn in itertools.count(1):  # A slow round could outlast work(), and always meet names().
        for _ in range(turn): work()
        if work.__name__ in names(sampler): return
"""


def in_child(source):
    """Run an indented block after CHILD_PRELUDE, and return the words that it printed."""
    return run_isolated(f"{CHILD_PRELUDE}if True:\n{source}").split()
