"""Neither 100,000 profilers nor 100,000 threads leave memory or references behind."""

import gc
import random
import sys
import threading
import tracemalloc
from collections import Counter

from fastlsprof import Profile, _core

from . import HOOKS, scaled
from ._programs import all_steps, call, checked_tally, perform, random_options

WARM_UP = 300  # more than the number of threads that keep a track of their own
ALLOWANCE = 50_000  # bytes, for the interpreter's caches; half a byte a repeat in the full run


def footprint(watched):
    gc.collect()
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()  # they keep names alive
    return tracemalloc.get_traced_memory()[0], [sys.getrefcount(item) for item in watched]


def growth(action, repeats, watched=()):
    for _ in range(WARM_UP):
        action()
    bytes_before, references_before = footprint(watched)
    for _ in range(repeats):
        action()
    bytes_after, references_after = footprint(watched)
    assert references_after == references_before, (references_before, references_after)
    assert bytes_after - bytes_before < ALLOWANCE, bytes_after - bytes_before
    return bytes_after - bytes_before


def profilers(rng, repeats):
    steps = all_steps(greenlets=True)

    def lifetime():
        profile = Profile(threads=rng.choice(["all", "current"]), **random_options(rng))
        profile.runcall(perform, Counter(), [(rng.choice(steps), [])])
        rng.choices([profile.getstats, profile.clear, profile.recording], [5, 5, 1])[0]()

    watched = [Profile, _core, _core.Profiler, perform.__code__, call.__code__, sorted]
    return growth(lifetime, repeats, watched)


def threads(hook, repeats):
    made = Counter()

    def lifetime():
        thread = threading.Thread(target=call, args=[made, []])
        thread.start()
        thread.join()

    profile = Profile(threads="all", hook=hook, tree=True, awaits=True)
    with profile:
        grown = growth(lifetime, repeats)
    assert checked_tally(profile) == made
    return grown


def run(seed, length):
    repeats = scaled(100_000, length)
    tracemalloc.start()
    by_profilers = profilers(random.Random(seed), repeats)
    by_threads = max(threads(hook, repeats) for hook in HOOKS)
    return (
        f"{by_profilers:+,} bytes after {repeats:,} profilers,"
        f" {by_threads:+,} after as many threads under each hook"
    )
