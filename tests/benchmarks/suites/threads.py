"""Whether threads that run in parallel get in each other's way inside the profiler."""

import sys
import threading
from functools import partial

from ..pairing import Estimate, run_pairs, slowdown
from ..profilers import ours
from ..report import Note, Table

# Compiled for each thread. Shared functions would make the plain run contend as well, for their
# reference counts, and hide what the profiler adds.
WORK = """
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
fibonacci(29)
"""


def in_parallel(count):
    threads = [threading.Thread(target=exec, args=[WORK, {}]) for _ in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def run(options):
    if getattr(sys, "_is_gil_enabled", lambda: True)():
        yield Note("Not run: this suite needs a free-threaded build.")
        return
    profilers = {"fastlsprof": partial(ours, threads="all")}
    pairs = {1: [], 2: []}
    for _ in range(options.pairs):  # In turns, so that a slow spell hits both alike.
        for count in pairs:
            pairs[count] += run_pairs(partial(in_parallel, count), profilers, 1)["fastlsprof"]
    rows = [
        [
            str(count),
            Estimate.of(pair.plain * 1e3 for pair in each),
            Estimate.of(pair.profiled * 1e3 for pair in each),
            slowdown(each),
        ]
        for count, each in pairs.items()
    ]
    rounds = list(zip(pairs[1], pairs[2], strict=True))
    plain = Estimate.of(two.plain / one.plain for one, two in rounds)
    profiled = Estimate.of(two.profiled / one.profiled for one, two in rounds)
    rows.append(["2 over 1 (ratio)", plain, profiled, None])
    header = ["threads", "plain (ms)", "profiled (ms)", "slowdown"]
    yield Table("The same calls on each thread; a ratio of 1 is no contention", header, rows)
