"""Doing a job at intervals, on a thread that the program does not notice."""

import _signal  # type: ignore[import-not-found]
import os
from collections.abc import Callable
from time import monotonic
from types import MethodType

from fastlsprof._core import call_unseen, thread_lingers
from fastlsprof._os.threads import real_threads
from fastlsprof._run.ending import DELIVERY_SECONDS

# How long after its start a job may hold up a fork. It may need a lock that the forker holds.
FORK_SECONDS = 2
LAST_JOB_SECONDS = DELIVERY_SECONDS / 2


class Repeater:
    """Calls *job*, which must not raise, *every* so many seconds, in this process only.

    Profile does not see its thread, and `without_our_frames` takes it out of samples. There is no
    thread during a fork, which Python would warn of.
    """

    def __init__(self, every: float, job: Callable[[], None]) -> None:
        self._every, self._job = every, job
        self._due = monotonic() + every
        self._job_began = 0.0
        self._pid = os.getpid()
        self._finishing = False
        self._turn = real_threads.RLock()  # held during the job
        self._shift = _Shift(self._serve)
        _repeaters.add(self)

    def finish(self) -> None:
        """Do the job a last time. A second call, as from a signal handler, waits for the first."""
        if self._pid != os.getpid():
            return
        _repeaters.discard(self)
        self._finishing = True
        deadline = monotonic() + LAST_JOB_SECONDS
        if not self._shift.dismiss(deadline) or self._shift.did_last_job:
            return
        self._shift.did_last_job = True  # The thread had already left, for a fork.
        self._do_job(deadline - monotonic())

    def cancel(self) -> None:
        _repeaters.discard(self)
        if self._pid == os.getpid():
            self._shift.dismiss(monotonic() + LAST_JOB_SECONDS)

    def _serve(self, shift: "_Shift") -> None:
        while not shift.is_dismissed_by(self._due):
            # Times that a slow job has missed are skipped, and the rest keep their places.
            self._due += (max(monotonic() - self._due, 0) // self._every + 1) * self._every
            self._do_job(0)
        if self._finishing:
            shift.did_last_job = True
            self._do_job(LAST_JOB_SECONDS)

    def _do_job(self, patience: float) -> None:
        if self._turn.acquire(timeout=max(patience, 0)):
            try:
                self._job_began = monotonic()
                self._job()
            finally:
                self._turn.release()

    def _before_fork(self) -> None:
        if self._turn.acquire(blocking=False):  # so no job is under way
            self._job_began = monotonic()
            self._turn.release()
        self._shift.dismiss(self._job_began + FORK_SECONDS)

    def _after_fork(self) -> None:
        if self._shift.dismissed:
            try:  # noqa: SIM105
                self._shift = _Shift(self._serve)
            except RuntimeError:
                pass  # No thread is to be had. The next fork tries again, and finish() needs none.


class _Shift:
    """One thread. Raises RuntimeError if it cannot start."""

    def __init__(self, serve: Callable[["_Shift"], None]) -> None:
        self.dismissed = self.did_last_job = self._ended = False
        self._native_id = 0
        self._bell, self._working = real_threads.allocate_lock(), real_threads.allocate_lock()
        self._bell.acquire()
        self._working.acquire()
        # The thread inherits the mask, so that signals go to the program's own threads.
        mask = getattr(_signal, "pthread_sigmask", None)
        theirs = mask and mask(_signal.SIG_BLOCK, _signal.valid_signals())
        try:
            self._ident = real_threads.start_new_thread(call_unseen, (self._run, serve))
        finally:
            if mask:
                mask(_signal.SIG_SETMASK, theirs)

    def _run(self, serve: Callable[["_Shift"], None]) -> None:
        try:
            self._native_id = real_threads.get_native_id()
            serve(self)
        finally:
            self._ended = True
            self._working.release()

    def is_dismissed_by(self, deadline: float) -> bool:
        return bool(self._bell.acquire(timeout=max(deadline - monotonic(), 0)))

    def dismiss(self, deadline: float) -> bool:
        """Ask the thread to end, and return whether it did so in time."""
        was_dismissed, self.dismissed = self.dismissed, True
        if not was_dismissed:
            self._bell.release()
        if not self._ended and self._ident != real_threads.get_ident():
            if self._working.acquire(timeout=max(deadline - monotonic(), 0)):
                self._working.release()
            self._await_removal(deadline)
        return self._ended

    def _await_removal(self, deadline: float) -> None:
        """Python counts the kernel's threads, and one lingers there after its last line."""
        never = real_threads.allocate_lock()
        never.acquire()
        while thread_lingers(self._native_id) and monotonic() < deadline:
            never.acquire(timeout=0.0001)  # time.sleep may be gevent's


def unseen(function: Callable[[], object]) -> Callable[[], object]:
    """The same, for a hook that is to leave no row in a profile."""
    return MethodType(call_unseen, function)


def _for_each(step: Callable[[Repeater], None]) -> Callable[[], object]:
    def hook() -> None:
        for repeater in list(_repeaters):
            if repeater._pid == os.getpid():  # not so after a fork from C, which runs no hook
                step(repeater)

    return unseen(hook)


_repeaters: set[Repeater] = set()
if hasattr(os, "register_at_fork"):
    # A job may need a recorder's lock, which the sampler's hook takes. The later hook runs first.
    import fastlsprof._recorders.sampler  # noqa: F401

    os.register_at_fork(
        before=_for_each(Repeater._before_fork),
        after_in_parent=_for_each(Repeater._after_fork),
        after_in_child=unseen(lambda: _repeaters.clear()),
    )
