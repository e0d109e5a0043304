"""Recording a process and its forks, up to whichever way each of them ends."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import atexit
import os
import sys

from fastlsprof._core import call_unseen
from fastlsprof._run.ending import TerminationGuard, before_calls_in, before_each_call
from fastlsprof._run.plan import profile_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fastlsprof._model.data import ProfileData
    from fastlsprof._run import Recorder
    from fastlsprof._run.imports import PrivateImports
    from fastlsprof._run.processes.spool import Spool

FIRST_PROCESS = "MainProcess"  # as multiprocessing calls it
_POLL_SECONDS = 0.05


class Follower:
    """One for each interpreter. A fork inherits it, and starts it afresh."""

    def __init__(self, recorder: Recorder, spool: Spool, imports: PrivateImports) -> None:
        self._recorder, self._spool, self._imports = recorder, spool, imports
        self.guard = TerminationGuard(recorder.disable)
        # Registered before the program's handlers, it runs after them: by then multiprocessing
        # has joined or terminated the children that were left.
        atexit.register(call_unseen, self.guard.finish)
        # The request for such a death goes unseen, but a worker goes on to set up its signals.
        before_each_call(_signal, "signal", lambda *_, **__: self.guard.take_death_with_parent)
        for name in "kill", "killpg":
            before_each_call(os, name, self._before_kill)
        if os.name == "nt":
            before_calls_in("_winapi", "TerminateProcess", self._before_terminate)
        else:
            os.register_at_fork(after_in_child=self._after_fork)

    def record_as_child(self) -> None:
        ticket = self._spool.new_ticket()
        try:
            self.guard.watch(lambda _: self._hand_in(ticket), lambda: self._spool.take_back(ticket))
            self._spool.announce(ticket, _program_name())
            if os.name == "nt":
                self._save_when_asked(ticket)
            self._recorder.enable()
        except Exception:
            self.guard.finish()  # Most likely the first process has ended. The child runs on.

    def _before_kill(self, pid: object = None, number: object = None, *_: Any, **__: Any) -> None:
        if not isinstance(pid, int):
            return
        if os.name == "nt":
            if number not in (_signal.CTRL_C_EVENT, _signal.CTRL_BREAK_EVENT):
                self._spool.ask_to_save(pid)
        elif number == _signal.SIGKILL:
            self._spool.note_kill(pid)

    def _before_terminate(self, *_: object) -> None:
        """The caller is a Popen, of subprocess or of multiprocessing, which knows the pid."""
        caller = sys._getframe().f_back
        self._before_kill(getattr(caller and caller.f_locals.get("self"), "pid", None))

    def _save_when_asked(self, ticket: str) -> None:
        """Windows ends a process without warning, so the one that ends it gives it a word first."""
        from fastlsprof._run.repeater import Repeater  # which `child` has imported

        def poll() -> None:
            if self._spool.is_asked_to_save(ticket):
                self.guard.deliver_for_all()

        Repeater(_POLL_SECONDS, poll)

    def _after_fork(self) -> None:
        self._recorder.disable()
        forker = sys._getframe().f_back
        if forker and forker.f_globals.get("__name__") == "subprocess":
            return  # It only runs a preexec_fn on the way to exec.
        self._recorder.clear()  # The calls so far are the parent's.
        self.record_as_child()

    def _hand_in(self, ticket: str) -> int:
        try:
            self._spool.begin_saving(ticket)
            profile = self._imports.call(profile_of, self._recorder)
            name = f"{_worker_name() or _program_name()} (pid {os.getpid()})"
            self._spool.hand_in(ticket, in_process(profile, name))
        except Exception as error:  # The child's output is not ours to write to.
            self._spool.excuse(ticket, getattr(error, "strerror", "") or type(error).__name__)
            return 1
        return 0


def in_process(profile: ProfileData, process: str) -> ProfileData:
    """Name the threads after their process, which keeps them apart in a merge."""
    return profile.renamed(lambda name: f"{process}: {name}")


def _worker_name() -> str | None:
    module = sys.modules.get("multiprocessing.process")
    name = getattr(getattr(module, "_current_process", None), "name", None)
    return None if name == FIRST_PROCESS else name


def _program_name() -> str:
    """Without its arguments, which may hold secrets."""
    spec = getattr(sys.modules.get("__main__"), "__spec__", None)
    if spec is not None and spec.name != "__main__":
        return str(spec.name).removesuffix(".__main__")
    if sys.argv[:1] == ["-m"]:  # which Python has yet to find
        return sys.orig_argv[-len(sys.argv)].removeprefix("-m")
    script = os.path.basename(sys.argv[0]) if sys.argv else ""
    return "python" if script in ("", "-", "-c") else script
