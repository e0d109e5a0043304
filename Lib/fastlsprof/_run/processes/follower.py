"""Recording a process and its forks, up to whichever way each of them ends."""

from __future__ import annotations

import atexit
import os
import sys

from fastlsprof._run.ending import TerminationGuard
from fastlsprof._run.plan import profile_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

    from fastlsprof._model.data import ProfileData
    from fastlsprof._run import Recorder
    from fastlsprof._run.imports import PrivateImports
    from fastlsprof._run.processes.spool import Spool

FIRST_PROCESS = "MainProcess"  # as multiprocessing calls it


class Follower:
    """One for each interpreter. A fork inherits it, and starts it afresh."""

    def __init__(self, recorder: Recorder, spool: Spool, imports: PrivateImports) -> None:
        self._recorder, self._spool, self._imports = recorder, spool, imports
        self._guard: TerminationGuard | None = None

    def install(self) -> None:
        # Registered before the program's handlers, it runs after them: by then multiprocessing
        # has joined or terminated the children that were left.
        atexit.register(self.finish)
        os._exit = _Exit(self.finish)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)

    def at_end(self, deliver: Callable[[], int]) -> None:
        """Call *deliver* once, when this process ends."""
        self._guard = TerminationGuard(self._recorder.disable, deliver)
        self._guard.__enter__()

    def record_as_child(self) -> None:
        ticket = self._spool.new_ticket()
        try:
            self.at_end(lambda: self._hand_in(ticket))
            self._spool.announce(ticket)
            self._recorder.enable()
        except Exception:
            self.finish()  # Most likely the first process has ended. The child runs on unrecorded.

    def finish(self) -> None:
        self._recorder.disable()
        if self._guard is not None:
            try:
                self._guard.deliver()
            finally:
                self._guard.__exit__()

    def _after_fork(self) -> None:
        self._recorder.disable()
        forker = sys._getframe().f_back
        if forker and forker.f_globals.get("__name__") == "subprocess":
            return  # It only runs a preexec_fn on the way to exec.
        self._recorder.clear()  # The calls so far are the parent's.
        self.record_as_child()

    def _hand_in(self, ticket: str) -> int:
        try:
            profile = self._imports.call(profile_of, self._recorder)
            name = f"{_worker_name() or _program_name()} (pid {os.getpid()})"
            self._spool.hand_in(ticket, in_process(profile, name))
        except Exception:
            return 1  # The child's output is not ours to write to. The report counts it as missed.
        return 0


def in_process(profile: ProfileData, process: str) -> ProfileData:
    """Name the threads after their process, which keeps them apart in a merge."""
    return profile.replace(t._replace(name=f"{process}: {t.name}") for t in profile.tracks)


def _worker_name() -> str | None:
    module = sys.modules.get("multiprocessing.process")
    name = getattr(getattr(module, "_current_process", None), "name", None)
    return None if name == FIRST_PROCESS else name


def _program_name() -> str:
    """Without its arguments, which may hold secrets."""
    spec = getattr(sys.modules.get("__main__"), "__spec__", None)
    if spec is not None and spec.name != "__main__":
        return str(spec.name).removesuffix(".__main__")
    script = os.path.basename(sys.argv[0]) if sys.argv else ""
    return "python" if script in ("", "-", "-c", "-m") else script


class _Exit:
    """Stands in for os._exit. Like a builtin, it is pickled by name and binds to no instance."""

    __module__ = "os"
    __name__ = "_exit"

    def __init__(self, finish: Callable[[], None]) -> None:
        self._finish, self._exit = finish, os._exit

    def __call__(self, status: int) -> NoReturn:
        if not hasattr(status, "__index__"):
            self._exit(status)  # raises TypeError, and the program goes on
        try:
            self._finish()
        finally:
            self._exit(status)

    def __reduce__(self) -> str:
        return self.__name__
