"""The thread that reads out and saves profiles, so that no request waits for it."""

import os
import time
from collections import deque
from collections.abc import Callable

from fastlsprof._os import lifecycle
from fastlsprof._os.worker import NEVER, Worker, real_threads

from .throttled_log import ThrottledLog

BACKLOG = 100
CPU_SHARE = 0.01  # Low, as the server also pays for handing over the GIL at each system call.
BURST_SECONDS = 0.25  # of CPU time, which may be spent at once after a quiet spell
DRAIN_SECONDS = 10.0

DROPPED = "a profile was dropped, as slow requests come faster than they are saved"
NOT_SAVED = "a profile could not be saved"
ABANDONED = "a profile was still waiting to be saved at shutdown"


class Saver:
    """Does jobs in order, within a share of one CPU. When too many wait, the oldest give way."""

    def __init__(self) -> None:
        self.log = ThrottledLog()
        self._jobs: deque[Callable[[], None]] = deque()
        self._lock = real_threads.allocate_lock()  # for starting the worker
        self._worker: Worker | None = None
        self._paid_at = 0.0  # when the share will have made up for all CPU time so far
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


# By process, as a fork leaves the thread behind, and a server that forks from C runs no hook.
_savers: dict[int, Saver] = {}


def saver() -> Saver:
    pid = os.getpid()
    return _savers.get(pid) or _savers.setdefault(pid, Saver())


def drain() -> None:
    saver().drain()


lifecycle.on_exit(drain)
