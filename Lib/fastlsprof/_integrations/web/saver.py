"""Saving the profiles of requests on a thread of their own, so that no request waits for that."""

import logging
import math
import os
import re
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from fastlsprof._os import lifecycle
from fastlsprof._os.files import AnyPath
from fastlsprof._os.worker import NEVER, Worker, real_threads
from fastlsprof._recording import Recording

BACKLOG = 100
CPU_SHARE = 0.01  # Low, as the server also pays for handing over the GIL at each system call.
BURST_SECONDS = 0.25  # of CPU time, which may be spent at once after a quiet spell
DRAIN_SECONDS = 10.0
QUIET_SECONDS = 60.0

DROPPED = "a profile was dropped, as slow requests come faster than they are saved"
NOT_SAVED = "a profile could not be saved"
ABANDONED = "a profile was still waiting to be saved at shutdown"

_OUR_NAME = re.compile(r"request-\d{8}T\d{6}\.\d{6}Z-\d+ms-[0-9a-f]{8}\.prof", re.ASCII)
# Another process deleted the file first, or on Windows has it open: a later save deletes it.
_HARMLESS = (FileNotFoundError, PermissionError) if os.name == "nt" else (FileNotFoundError,)


class ProfileFolder:
    """A folder of the newest profiles, which any number of processes may share."""

    def __init__(self, path: AnyPath, keep: int) -> None:
        self._path = os.path.abspath(os.fsdecode(path))  # a server may change its directory
        self._keep = keep

    def add(self, recording: Recording, ended: float, latency: float) -> None:
        """Names sort by when the request ended, and hold nothing that a client sent."""
        when = datetime.fromtimestamp(ended, UTC)
        name = f"request-{when:%Y%m%dT%H%M%S.%f}Z-{latency * 1e3:.0f}ms-{os.urandom(4).hex()}.prof"
        os.makedirs(self._path, exist_ok=True)
        recording.save(os.path.join(self._path, name))
        for old in sorted(filter(_OUR_NAME.fullmatch, os.listdir(self._path)))[: -self._keep]:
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
    """Does jobs in order, within a share of one CPU. When too many wait, the oldest is dropped."""

    def __init__(self) -> None:
        self.log = ThrottledLog()
        self._jobs: deque[Callable[[], None]] = deque()
        self._lock = real_threads.allocate_lock()  # for starting the worker
        self._worker: Worker | None = None
        self._paid_at = 0.0  # when CPU_SHARE will have earned all CPU time spent so far
        self._busy = False

    def submit(self, job: Callable[[], None]) -> None:
        with self._lock:
            worker = self._worker = self._worker or Worker(self._work)
        if len(self._jobs) >= BACKLOG and self._take():
            self.log.report(DROPPED)
        self._jobs.append(job)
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

    def _take(self) -> Callable[[], None] | None:
        try:
            return self._jobs.popleft()
        except IndexError:
            return None

    def _work(self) -> float:
        now = time.monotonic()
        if self._jobs and self._paid_at - BURST_SECONDS / CPU_SHARE <= now:
            self._paid_at = max(self._paid_at, now) + self._do_one() / CPU_SHARE
        return self._paid_at - BURST_SECONDS / CPU_SHARE if self._jobs else NEVER

    def _do_all(self) -> None:
        while self._jobs:
            self._do_one()

    def _do_one(self) -> float:
        """Return the CPU time that it took."""
        start = time.thread_time()
        self._busy = True
        try:
            if job := self._take():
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


lifecycle.on_exit(drain)
