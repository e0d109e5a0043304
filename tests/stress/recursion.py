"""Recursion 200,000 deep is counted exactly, and can be read at its deepest."""

import itertools
import sys
import threading

from fastlsprof import Profile

from . import HOOKS, scaled
from ._invariants import check_recording, check_stats

OPTIONS = [{}, {"tree": True}, {"clock": "cpu", "awaits": True}, {"timer": int, "tree": True}]


def descend(depth, at_bottom):
    return descend(depth - 1, at_bottom) if depth > 1 else at_bottom()


def dive(profile, depth):
    """Come back by returning, by raising, and after a disable()."""
    check_recording(profile.runcall(descend, depth, profile.recording))
    try:
        profile.runcall(descend, depth, [].pop)
    except IndexError:
        profile.runcall(descend, depth, profile.disable)


def run(seed, length):
    depth = scaled(200_000, length)
    sys.setrecursionlimit(depth + 1000)
    threading.stack_size(1 << 20)  # far too small, if a level takes any of the C stack
    for hook, options in itertools.product(HOOKS, OPTIONS):
        profile = Profile(hook=hook, **options)
        thread = threading.Thread(target=dive, args=[profile, depth])
        thread.start()
        thread.join()
        assert check_stats(profile.getstats())[descend.__code__] == 3 * depth
        check_recording(profile.recording())
    return f"{depth:,} deep in {len(HOOKS) * len(OPTIONS)} settings"
