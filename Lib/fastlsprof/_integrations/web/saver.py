"""The thread that reads out and saves profiles, so that no request waits for it."""

import atexit
import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from fastlsprof._os.threads import real_threads

from .troubles import Troubles

BACKLOG = 100
CPU_SHARE = 0.01  # Low, as the server also pays for handing over the GIL at each system call.
BURST_SECONDS = 0.25  # of CPU time, which may be spent at once after a quiet spell
DRAIN_SECONDS = 10.0

DROPPED = "a profile was dropped, as slow requests come faster than they are saved"
NOT_SAVED = "a profile could not be saved"
ABANDONED = "a profile was still waiting to be saved at shutdown"


class _Bell:
    """Wakes one real thread. A ring is kept until that thread waits."""

    def __init__(self) -> None:
        self._silent = real_threads.allocate_lock()
        self._silent.acquire()

    def ring(self) -> None:
        if self._silent.locked():
            with suppress(RuntimeError):  # another thread rang first
                self._silent.release()

    def wait(self, timeout: float = -1) -> None:
        self._silent.acquire(timeout=timeout)


class Saver:
    """Does jobs in order, within a share of one CPU. When too many wait, the oldest give way."""

    def __init__(self) -> None:
        self.troubles = Troubles()
        self._jobs: deque[Callable[[], None]] = deque()
        self._running = real_threads.allocate_lock()  # held for as long as there is a thread
        self._work, self._hurry = _Bell(), _Bell()
        self._draining = self._busy = False

    def submit(self, job: Callable[[], None]) -> None:
        if self._running.acquire(blocking=False):
            self._draining = False
            try:
                real_threads.start_new_thread(self._run, ())
            except BaseException:
                self._running.release()
                raise
        if len(self._jobs) >= BACKLOG and self._take():
            self.troubles.report(DROPPED)
        self._jobs.append(job)
        self._work.ring()

    def drain(self) -> None:
        """Finish the jobs at full speed and end the thread. A later job starts another."""
        self._draining = True
        self._work.ring()
        self._hurry.ring()
        if self._running.acquire(timeout=DRAIN_SECONDS):
            self._running.release()
        if left := len(self._jobs) + self._busy:
            self._jobs.clear()
            self.troubles.report(ABANDONED, count=left)
        self.troubles.flush()

    def _take(self) -> Callable[[], None] | None:
        try:
            return self._jobs.popleft()
        except IndexError:
            return None

    def _run(self) -> None:
        paid_at = 0.0  # when the share will have made up for all CPU time so far
        try:
            while not self._draining or self._jobs:
                rest = paid_at - BURST_SECONDS / CPU_SHARE - time.monotonic()
                if not self._jobs:
                    self._work.wait()
                elif rest > 0 and not self._draining:
                    self._hurry.wait(rest)
                else:
                    paid_at = max(paid_at, time.monotonic()) + self._do_one() / CPU_SHARE
        finally:
            self._running.release()

    def _do_one(self) -> float:
        """Return the CPU time that it took."""
        start = time.thread_time()
        self._busy = True
        try:
            if job := self._take():
                job()
        except BaseException as error:  # not even sys.exit() in `output` may end the thread
            self.troubles.report(NOT_SAVED, error)
        self._busy = False
        return time.thread_time() - start


# By process, as a fork leaves the thread behind, and a server that forks from C runs no hook.
_savers: dict[int, Saver] = {}


def saver() -> Saver:
    pid = os.getpid()
    return _savers.get(pid) or _savers.setdefault(pid, Saver())


@atexit.register
def drain() -> None:
    saver().drain()
