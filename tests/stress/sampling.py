"""A million samples at 10 kHz, of threads whose stacks, code and libraries come and go."""

import _ctypes
import contextlib
import ctypes.util
import importlib.util
import os
import random
import runpy
import subprocess
import sys
import threading
import time
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fastlsprof

from . import Unavailable, scaled
from ._invariants import same_time

SAMPLES = 1_000_000
INTERVAL = 0.0001
WORKERS = 4
LIBRARY = ctypes.util.find_library("resolv")  # one that nothing else keeps loaded
# The child starts a sampler's thread, and ThreadSanitizer allows none after a fork among threads.
CAN_FORK = "TSAN_OPTIONS" not in os.environ
CAN_FORK &= "ASAN_OPTIONS" not in os.environ  # Another thread may hold its allocator's lock.
# By its path, because importing the package `support` would bring pytest into the process.
late_samples = runpy.run_path(str(Path(__file__).parents[1] / "support/rounds.py"))["late_samples"]


def spin():
    return sum(n * n for n in range(300))


def start_threads(_):
    threads = [threading.Thread(target=spin) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def free_code(rng):
    for _ in range(10):
        name, space = f"made_{rng.randrange(500)}", {"spin": spin}
        exec(compile("\n" * rng.randrange(3) + f"def {name}(): spin()", name, "exec"), space)
        space.pop(name)()


def recurse(rng):
    def descend(depth):
        return descend(depth - 1) if depth else spin()

    descend(rng.choice([10, 10, 10, 300, 3000]))


def unwind_generators(rng):
    def chain(depth):
        yield from chain(depth - 1) if depth else range(50)
        raise KeyError

    with contextlib.suppress(KeyError):
        list(chain(rng.randrange(20)))


def switch_greenlets(_):
    from greenlet import getcurrent, greenlet

    def bounce():
        for _ in range(10):
            spin()
            getcurrent().parent.switch()

    others = [greenlet(bounce) for _ in range(3)]
    while not others[0].dead:
        for other in others:
            other.switch()


def load_library(_):
    for _ in range(5):
        _ctypes.dlclose(_ctypes.dlopen(LIBRARY))


def compress(rng):
    zlib.compress(rng.randbytes(20_000))


def sleep_in_c(_):
    assert ctypes.CDLL(None).usleep(300) == 0, "a sleep was interrupted"


def churn(seed, done):
    rng = random.Random(seed)
    actions = [start_threads, free_code, recurse, unwind_generators, compress, sleep_in_c]
    actions += [load_library] if LIBRARY else []
    actions += [switch_greenlets] if importlib.util.find_spec("greenlet") else []
    while not done.is_set():
        rng.choice(actions)(rng)


def fork(sampler, then_exec):
    if (pid := os.fork()) == 0:
        try:
            spin()
            if then_exec:
                os.execv("/bin/true", ["true"])
            sampler.clear()
            sampler.disable()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(pid, 0)[1] == 0


def count_and_check(recording):
    total = round(recording.total_time / INTERVAL)
    assert total == (recording.tree.calls if recording.functions else 0)
    for function in recording.functions:
        assert 0 < function.calls <= total, function
        assert same_time(function.total_time, function.calls * INTERVAL), function
        if function.name.startswith("made_"):
            assert function.file == function.name, f"mixed up: {function}"
    return total


def take_samples(seed, wanted, **options):
    """Late samples only repeat another, so they do not count."""
    rng, done, taken = random.Random(seed), threading.Event(), 0
    sampler = fastlsprof.Sampler(INTERVAL, **options)
    small = fastlsprof.Sampler(INTERVAL, capacity=100, clock="cpu", **options)
    with ThreadPoolExecutor(WORKERS) as pool, sampler, small:
        workers = [pool.submit(churn, rng.random(), done) for _ in range(WORKERS)]
        try:
            while taken < wanted and not any(worker.done() for worker in workers):
                time.sleep(0.1)
                if CAN_FORK:
                    fork(sampler, then_exec=rng.random() < 0.5)
                subprocess.run(["/bin/true"], check=True)
                count_and_check(small.recording())
                small.clear()
                if rng.random() < 0.5:
                    sampler.disable()
                late = late_samples(sampler)
                recording = sampler.recording()
                sampler.clear()
                taken += max(0, count_and_check(recording) - late)
                sampler.enable()
        finally:
            done.set()
    for worker in workers:
        worker.result()
    return taken


def run(seed, length, **options):
    if sys.platform != "linux":
        raise Unavailable("sampling needs Linux")
    sys.setrecursionlimit(5000)
    sys.setswitchinterval(0.0005)
    warnings.filterwarnings("ignore", ".*samples were dropped")
    warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
    return f"{take_samples(seed, scaled(SAMPLES, length), **options):,} samples"
