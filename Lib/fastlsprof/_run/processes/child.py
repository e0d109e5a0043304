"""The start of a new interpreter that descends from the profiled program."""

import os
import sys

from fastlsprof._run.hints import is_resource_tracker
from fastlsprof._run.imports import PrivateImports
from fastlsprof._run.plan import profile_of
from fastlsprof._run.processes.follower import Follower

# Each would refuse to start in a process that is being recorded.
_PROFILERS = ("fastlsprof", "cProfile", "profile", "profiling.tracing")


def start(folder: str) -> None:
    statement = sys.orig_argv[-len(sys.argv)] if sys.argv[:1] == ["-c"] else ""
    if is_resource_tracker(statement) or _is_a_profiler():
        return
    with PrivateImports() as imports:
        from fastlsprof._run.processes.spool import Spool

        if os.name == "nt":
            import fastlsprof._run.repeater  # noqa: F401 (for the follower)
        spool = Spool(folder)
        recorder = spool.read_recipe().make()
        profile_of(recorder)  # imports what the real one will need, while importing is still safe
    follower = Follower(recorder, spool, imports)
    if ".forkserver import main" not in statement:  # It outlives the program; its forks work.
        follower.record_as_child()


def _is_a_profiler() -> bool:
    if sys.argv[0] == "-m":
        return sys.orig_argv[-len(sys.argv)].removeprefix("-m") in _PROFILERS
    return os.path.basename(sys.argv[0]).removesuffix(".exe") == "fastlsprof"
