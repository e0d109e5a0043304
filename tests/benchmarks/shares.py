"""A program that times its own four kinds of work, to hold a sampler's shares against."""

import hashlib
import json
import re
import time

from .samplers import RATE, ours

SAMPLES = 5000


def bytecode(size):
    while size:
        size -= 1


def c_with_the_gil(size):
    sum(range(size))


def c_without_the_gil(size):
    hashlib.pbkdf2_hmac("sha256", b"", b"", size)


def asleep(size):
    time.sleep(size / 1e6)


# Of a period. Sleep takes the rest.
WORK = {bytecode: 0.3, c_with_the_gil: 0.25, c_without_the_gil: 0.15}


def _size_for(work, seconds, trial=20_000):
    work(trial)
    start = time.perf_counter()
    work(trial)
    return max(1, round(trial * seconds / (time.perf_counter() - start)))


def measure(period):
    """Return {kind: (true share, reported share)}. Periods start on a fixed beat."""
    clock = time.perf_counter
    sizes = {work: _size_for(work, share * period) for work, share in WORK.items()}
    true = dict.fromkeys([*WORK, asleep], 0.0)
    with ours(threads="current") as sampler:
        start = now = clock()
        while now - start < SAMPLES / RATE:
            for work in true:
                before = clock()
                work(sizes.get(work) or (period - (before - start) % period) * 1e6)
                now = clock()
                true[work] += now - before
    recording = sampler.recording()
    reported = {function.name: function.total_time for function in recording.functions}
    return {
        work.__name__: (
            seconds / (now - start),
            reported.get(work.__name__, 0) / recording.total_time,
        )
        for work, seconds in true.items()
    }


def short_calls():
    for _ in range(20_000):
        re.search("a+b", "xxaab")
        json.dumps(1)


def misplaced_callees():
    """Of the samples in very short calls, the share that is under the wrong line of the caller."""
    with ours(threads="current") as sampler:
        end = time.perf_counter() + SAMPLES / RATE
        while time.perf_counter() < end:
            short_calls()
    first = short_calls.__code__.co_firstlineno
    true_lines = {"search": first + 2, "dumps": first + 3}
    wrong, total, pending = 0, 0, [sampler.recording().lines.tree]
    while pending:
        caller = pending.pop()
        pending += caller.children
        for callee in caller.children:
            if line := true_lines.get(callee.function.name):
                total += callee.calls
                wrong += callee.calls * (caller.function.line != line)
    return wrong / total
