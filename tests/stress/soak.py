"""Memory stays flat over 1,000 periods of each recorder, while code is created and dropped."""

import gc
import os
import sys
import tempfile
import threading
from types import FunctionType

from fastlsprof import Continuous, Profile, Sampler, Scopes, scope

from . import Unavailable, scaled

WARM_UP = 100  # periods, in the full run
ALLOWANCE = 2_000_000  # bytes; 2 KB a period in the full run


def work(number):
    with scope(f"region {number}"):
        sum(range(2000))


def call_new_function(number):
    """It differs in its line. New names would grow the interpreter, which interns them for good."""
    FunctionType(work.__code__.replace(co_firstlineno=number), globals())(number)


def resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def growth(recorder, warm_up, periods, folder):
    """In bytes, and how many functions were made."""
    sizes, count, ended = [], 0, threading.Event()

    def output(period):
        nonlocal count
        period.save(os.path.join(folder, "period.pb.gz"))
        gc.collect()  # Without a GIL, garbage would otherwise pile up to megabytes in between.
        count += 1
        if count in (warm_up, warm_up + periods):
            sizes.append(resident())
        ended.set()

    made = 0
    with Continuous(recorder, 0.01, output):
        while len(sizes) < 2:  # A period that is held up gets no more work, and so is no larger.
            ended.clear()
            for _ in range(60):
                made += 1
                call_new_function(made)
            ended.wait()
    return sizes[1] - sizes[0], made


def run(seed, length):
    if sys.platform != "linux":
        raise Unavailable("needs /proc")
    periods, results = scaled(1000, length), []
    for recorder in Sampler(0.0002), Scopes(), Profile(tree=True):
        with tempfile.TemporaryDirectory() as folder:
            grown, made = growth(recorder, max(scaled(WARM_UP, length), 40), periods, folder)
        results.append(f"{type(recorder).__name__} {grown / 1000:+,.0f} KB ({made:,} functions)")
        # That sanitizer holds freed memory back.
        if "ASAN_OPTIONS" not in os.environ:
            assert grown < ALLOWANCE, results
    return f"over {periods:,} periods, " + ", ".join(results)
