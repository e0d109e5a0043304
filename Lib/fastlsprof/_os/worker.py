"""Worker: the one kind of thread that the profiler starts, which the program does not notice."""

import _signal  # type: ignore[import-not-found]
from time import monotonic

from fastlsprof._core import thread_lingers

from . import lifecycle
from .unpatched import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _thread
    from collections.abc import Callable

    real_threads = _thread
else:
    real_threads = lifecycle.private_copy("_thread")  # gevent makes the shared one start greenlets

NEVER = float("inf")
FORK_SECONDS = 2  # how long a job may hold up a fork, as it may need a lock that the forker holds
STOP_SECONDS = 30
_JOB_LOCK_SECONDS = 0.05


class Worker:
    """Calls *job* once time.monotonic() reaches *due*, or after `wake`, in this process only.

    The job returns when it is next due, and must not raise. It runs with all signals blocked, and
    no profile shows it. There is no thread during a fork, which Python would warn of.
    Raises RuntimeError if no thread is to be had.
    """

    def __init__(self, job: "Callable[[], float]", due: float = NEVER) -> None:
        self._job, self._due, self._is_woken = job, due, False
        self._last_jobs: list[Callable[[], object]] = []
        self._is_stopped, self._job_began, self._pid = False, 0.0, os.getpid()
        self._job_lock = real_threads.RLock()  # held during a job
        self._thread = _Thread(self._serve)
        _workers.add(self)

    def wake(self) -> None:
        self._is_woken = True
        self._thread.wake()

    def stop(
        self, last_job: "Callable[[], object] | None" = None, timeout: float = STOP_SECONDS
    ) -> None:
        """Wait for the thread to end. A second call, as from a signal handler, only waits."""
        if self._pid != os.getpid():
            return
        _workers.discard(self)
        if last_job and not self._is_stopped:
            self._last_jobs.append(last_job)
        self._is_stopped, deadline = True, monotonic() + timeout
        if self._thread.end(deadline):  # It may have left earlier, for a fork.
            self._do_last_job(deadline - monotonic())

    def _serve(self, thread: "_Thread") -> None:
        while not thread.should_end:
            if not self._is_woken and (rest := self._due - monotonic()) > 0:
                thread.sleep(rest)
            elif self._job_lock.acquire(timeout=_JOB_LOCK_SECONDS):  # A job may outlast a fork.
                try:
                    if self._is_woken or self._due <= monotonic():
                        self._is_woken, self._job_began = False, monotonic()
                        self._due = self._job()
                finally:
                    self._job_lock.release()
        self._do_last_job(STOP_SECONDS)

    def _do_last_job(self, timeout: float) -> None:
        if self._last_jobs and self._job_lock.acquire(timeout=max(timeout, 0)):
            try:
                while self._last_jobs:
                    self._last_jobs.pop()()
            finally:
                self._job_lock.release()

    def _before_fork(self) -> None:
        if self._job_lock.acquire(blocking=False):  # so no job is under way
            self._job_began = monotonic()
            self._job_lock.release()
        self._thread.end(self._job_began + FORK_SECONDS)

    def _after_fork(self) -> None:
        if self._thread.should_end:
            try:  # noqa: SIM105 (contextlib is slow to import)
                self._thread = _Thread(self._serve)
            except RuntimeError:
                pass  # No thread is to be had. The next fork tries again, and stop() needs none.


class _Thread:
    """A worker's thread, from its start or from a fork until the next fork."""

    def __init__(self, serve: "Callable[[_Thread], None]") -> None:
        self.should_end = self._has_ended = False
        self._native_id = 0
        self._wakeup, self._running = real_threads.allocate_lock(), real_threads.allocate_lock()
        self._wakeup.acquire()
        self._running.acquire()
        # The thread inherits the mask, so that signals go to the program's own threads.
        mask = getattr(_signal, "pthread_sigmask", None)
        theirs = mask and mask(_signal.SIG_BLOCK, _signal.valid_signals())
        try:
            self._ident = real_threads.start_new_thread(lifecycle.unseen(self._run), (serve,))
        finally:
            if mask:
                mask(_signal.SIG_SETMASK, theirs)

    def _run(self, serve: "Callable[[_Thread], None]") -> None:
        try:
            self._native_id = real_threads.get_native_id()
            serve(self)
        finally:
            self._has_ended = True
            self._running.release()

    def sleep(self, seconds: float) -> None:
        self._wakeup.acquire(timeout=min(seconds, real_threads.TIMEOUT_MAX))

    def wake(self) -> None:
        """End the thread's sleep, or else its next one."""
        try:  # noqa: SIM105
            self._wakeup.release()
        except RuntimeError:
            pass  # The thread has been woken already.

    def end(self, deadline: float) -> bool:
        """Ask the thread to end, and return whether it did so in time."""
        self.should_end = True
        self.wake()
        if not self._has_ended and self._ident != real_threads.get_ident():
            if self._running.acquire(timeout=max(deadline - monotonic(), 0)):
                self._running.release()
            # Python counts the kernel's threads, and one lingers there after its last line.
            never = real_threads.allocate_lock()
            never.acquire()
            while thread_lingers(self._native_id) and monotonic() < deadline:
                never.acquire(timeout=0.0001)  # time.sleep may be gevent's
        return self._has_ended


def _for_each(step: "Callable[[Worker], None]") -> None:
    for worker in list(_workers):
        if worker._pid == os.getpid():  # not so after a fork from C, which runs no hook
            step(worker)


_workers: set[Worker] = set()
lifecycle.on_fork(
    lifecycle.WORKERS,
    before=lambda: _for_each(Worker._before_fork),
    after_in_parent=lambda: _for_each(Worker._after_fork),
    after_in_child=_workers.clear,
)
