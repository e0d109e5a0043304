"""What sampling at 1 kHz from another process costs the process that is sampled."""

import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from ..pairing import Pair
from ..report import Note, Table, Target, versions
from ..samplers import AVAILABLE, FROM_OUTSIDE, RATE, our_command, ours
from ..workloads import REALISTIC
from .sampling import SECONDS_FOR_A_PAIR, overhead, pairs_from_outside, time_each

LIMIT = 2  # percent


def pairs_in_turns(budget, workloads):
    """A Sampler starts at once, so its runs can be as close to the plain ones as can be."""
    pairs = []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:

        def seconds(workload):
            return child.submit(time_each, [workload]).result()[0]

        child.submit(time_each, workloads).result()
        sampler = ours(pid=child.submit(os.getpid).result())
        end = time.monotonic() + budget
        while time.monotonic() < end:
            for workload in workloads:
                seconds(workload)
                first = seconds(workload)
                with sampler:
                    second, third = seconds(workload), seconds(workload)
                pairs += [Pair(first, second), Pair(seconds(workload), third)]
    return pairs


def run(options):
    if sys.platform != "linux":
        yield Note("Not run: sampling needs Linux.")
        return
    workloads = [name for name in options.workloads if name in REALISTIC] or options.workloads
    budget = options.pairs * SECONDS_FOR_A_PAIR
    pairs = pairs_in_turns(budget, workloads)
    median, low, high = overhead(pairs)
    rows = [["Sampler(pid=...)", len(pairs), median, low, high]]
    for name, command in {"fastlsprof attach": our_command, **FROM_OUTSIDE}.items():
        if not AVAILABLE.get(name, True):
            yield Note(f"Not run: {name} is not installed.")
            continue
        try:
            pairs = pairs_from_outside(budget / 2, workloads, command)
        except Exception as error:  # One broken rival must not cost the other rows.
            yield Note(f"Not run: {name} failed with ``{error!r}``.")
        else:
            rows.append([name, len(pairs), *overhead(pairs)])
    if AVAILABLE["py-spy"]:
        yield Note(f"Versions: {versions(['py-spy'])}.")
    header = ["sampler", "pairs", "slower by", "from", "to"]
    yield Table(f"Cost to the target at {RATE:,} Hz, in percent", header, rows, decimals=1)
    measured = f"{median:+.1f}%, between {low:+.1f}% and {high:+.1f}%"
    yield Target(f"the target is at most {LIMIT}% slower", measured, high <= LIMIT)
