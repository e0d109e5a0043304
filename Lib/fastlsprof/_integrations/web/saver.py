"""Saving the profiles of requests on a thread of their own, so that no request waits for that."""

import logging
import math
import re
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

from fastlsprof._os import lifecycle
from fastlsprof._os.exits import GUARD
from fastlsprof._os.files import AnyPath
from fastlsprof._os.private_files import create_private_file, make_private_folders
from fastlsprof._os.unpatched import os, time
from fastlsprof._os.worker import NEVER, Worker, real_threads
from fastlsprof._output import encode
from fastlsprof._recording import Recording

BACKLOG, MAX_BACKLOG = 100, 1000  # As many profiles as `keep` may wait, within these bounds.
CPU_SHARE = 0.01  # Low, as the server also pays for handing over the GIL at each system call.
BURST_SECONDS = 0.25  # of CPU time, which may be spent at once after a quiet spell
DRAIN_SECONDS = 10.0
QUIET_SECONDS = 60.0

DROPPED = "a profile was dropped, as slow requests come faster than they are saved"
NOT_SAVED = "a profile could not be saved"
ABANDONED = "a profile was still waiting to be saved at shutdown"

_OUR_NAME = re.compile(r"request-\d{8}T\d{6}\.\d{6}Z-(\d+)ms-[0-9a-f]{8}\.prof", re.ASCII)
# Another process deleted the file first, or on Windows has it open: a later save deletes it.
_HARMLESS = (FileNotFoundError, PermissionError) if os.name == "nt" else (FileNotFoundError,)

T = TypeVar("T")
Job = Callable[[], None]


def surplus(latencies: Mapping[T, float], keep: int) -> list[T]:
    """Of requests listed oldest first, those that must go.

    Half of the places are for the newest, and the others for the slowest of the rest.
    """
    if len(latencies) <= keep:
        return []
    older = list(latencies)[: len(latencies) - keep // 2]
    return sorted(older, key=latencies.__getitem__)[: len(latencies) - keep]


class ProfileFolder:
    """A folder of the slowest and the newest profiles, which any number of processes may share."""

    def __init__(self, path: AnyPath, keep: int) -> None:
        self._path = os.path.abspath(os.fsdecode(path))  # a server may change its directory
        self._keep = keep

    def add(self, recording: Recording, ended: float, latency: float) -> None:
        """Names sort by when the request ended, and hold nothing that a client sent."""
        when = datetime.fromtimestamp(ended, UTC)
        name = f"request-{when:%Y%m%dT%H%M%S.%f}Z-{latency * 1e3:.0f}ms-{os.urandom(4).hex()}.prof"
        make_private_folders(self._path)
        create_private_file(os.path.join(self._path, name), encode(recording._data, "pstats"))
        ours = filter(None, map(_OUR_NAME.fullmatch, sorted(os.listdir(self._path))))
        for old in surplus({found[0]: int(found[1]) for found in ours}, self._keep):
            with suppress(*_HARMLESS):
                os.unlink(os.path.join(self._path, old))


class ThrottledLog:
    """A problem may recur at every request, so each is logged at most once a minute, counted."""

    def __init__(self) -> None:
        self._counts, self._logged_counts = Counter[str](), Counter[str]()
        self._logged_at: dict[str, float] = {}

    def report(self, text: str, error: BaseException | None = None, count: int = 1) -> None:
        self._counts[text] += count
        if time.monotonic() - self._logged_at.get(text, -math.inf) >= QUIET_SECONDS:
            self._log(text, error)

    def flush(self) -> None:
        for text, count in list(self._counts.items()):
            if count > self._logged_counts[text]:
                self._log(text, None)

    def _log(self, text: str, error: BaseException | None) -> None:
        self._logged_counts[text], self._logged_at[text] = self._counts[text], time.monotonic()
        # Get the logger only now, as configuring the logging disables those that exist by then.
        logger = logging.getLogger("fastlsprof")
        with suppress(Exception):  # a handler of the program's may raise
            logger.warning("fastlsprof: %s (%d so far)", text, self._counts[text], exc_info=error)


class Saver:
    """Does jobs in order, within a share of one CPU. When too many wait, `surplus` drops some.

    The jobs have no lock, as a signal handler may drain them in the middle of a submit().
    """

    def __init__(self) -> None:
        self.log = ThrottledLog()
        self._jobs: dict[Job, float] = {}  # oldest first, each with its request's latency
        self._backlog = BACKLOG
        self._lock = real_threads.allocate_lock()  # for starting the worker and the guard
        self._worker: Worker | None = None
        self._paid_at = 0.0  # when CPU_SHARE will have earned all CPU time spent so far
        self._busy = self._is_guarded = False

    def guard(self) -> None:
        """Drain also at the ends that run no exit handler, as when uvicorn dies of its SIGTERM.

        Nothing is done in a server that embeds Python, which shows in an empty sys.orig_argv. It
        has signal handlers in C that Python does not know of, and that ours would replace.
        """
        with self._lock:
            if sys.orig_argv and not self._is_guarded:
                self._is_guarded = True
                GUARD.watch(self)

    def unguard(self) -> None:
        if self._is_guarded:
            self._is_guarded = False
            GUARD.unwatch(self)

    def submit(self, job: Job, latency: float, keep: int) -> None:
        self.guard()
        with self._lock:
            worker = self._worker = self._worker or Worker(self._work)
        self._backlog = max(self._backlog, min(keep, MAX_BACKLOG))
        self._jobs[job] = latency
        for dropped in surplus(self._jobs.copy(), self._backlog):
            if self._take(dropped):
                self.log.report(DROPPED)
        worker.wake()

    def drain(self) -> None:
        """Finish the jobs at full speed and end the thread. A later job starts another."""
        worker, self._worker = self._worker, None
        if worker is not None:
            worker.stop(self._do_all, DRAIN_SECONDS)
        if left := len(self._jobs) + self._busy:
            self._jobs.clear()
            self.log.report(ABANDONED, count=left)
        self.log.flush()

    def at_exit(self, kind: str) -> None:
        self.drain()

    def exec_failed(self) -> None:
        """The next job starts the thread again."""

    def _take(self, job: Job) -> bool:
        """False if another thread took the job first."""
        return self._jobs.pop(job, None) is not None

    def _work(self) -> float:
        now = time.monotonic()
        if (jobs := self._jobs.copy()) and self._paid_at - BURST_SECONDS / CPU_SHARE <= now:
            self._paid_at = max(self._paid_at, now) + self._do(next(iter(jobs))) / CPU_SHARE
        return self._paid_at - BURST_SECONDS / CPU_SHARE if self._jobs else NEVER

    def _do_all(self) -> None:
        """The slowest go first, as the time may run out."""
        while jobs := self._jobs.copy():
            for job in sorted(jobs, key=jobs.__getitem__, reverse=True):
                self._do(job)

    def _do(self, job: Job) -> float:
        """Return the CPU time that it took."""
        start = time.thread_time()
        self._busy = True
        try:
            if self._take(job):
                job()
        except BaseException as error:  # not even sys.exit() in `output` may end the thread
            self.log.report(NOT_SAVED, error)
        self._busy = False
        return time.thread_time() - start


# By process id, as a fork leaves the thread behind, and a server that forks from C runs no hook.
_savers: dict[int, Saver] = {}


def saver() -> Saver:
    pid = os.getpid()
    return _savers.get(pid) or _savers.setdefault(pid, Saver())


def drain() -> None:
    saver().drain()


def _unguard() -> None:
    for each in list(_savers.values()):
        each.unguard()


lifecycle.on_exit(_unguard)
lifecycle.on_exit(drain)
lifecycle.on_fork(lifecycle.RUNS, after_in_child=_unguard)  # A child may never serve a request.
