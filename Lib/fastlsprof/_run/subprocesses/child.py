"""A descendant of the profiled program: it records itself from its start or fork to its end."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import sys
from time import monotonic

from fastlsprof._os import unpatched
from fastlsprof._os.exits import GUARD, before_each_call
from fastlsprof._os.modules import deferred
from fastlsprof._os.worker import NEVER, Worker
from fastlsprof._run.config import Config
from fastlsprof._run.hints import is_resource_tracker
from fastlsprof._run.run import Run, Sink, profile_of

from .spool import Spool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fastlsprof._model.data import ProfileData
    from fastlsprof._os.modules import PrivateImports
    from fastlsprof._run import periods
    from fastlsprof._run.run import AnyRecorder
else:
    periods = deferred("fastlsprof._run.periods")

if sys.platform == "win32":
    import _winapi

FIRST_PROCESS = "MainProcess"  # as multiprocessing calls it
_POLL_SECONDS = 0.05
# Each would refuse to start in a process that is being recorded.
_PROFILERS = ("fastlsprof", "cProfile", "profile", "profiling.tracing")

_spool: Spool | None = None  # the one that this process's children use


def prepare(folder: str, imports: PrivateImports) -> Run | None:
    """In a new interpreter, inside *imports*: its run, or None if it is not to be recorded."""
    if is_resource_tracker(_statement()) or _program_name() in _PROFILERS:
        return None
    spool = Spool(folder)
    config = Config(*spool.read_options())
    warn_children_before_kills(spool)
    if config.every is None:
        return Run(config.new_recorder(), ChildSink(spool, imports))
    sink = periods.PeriodsInFiles(config.prepare(), _program_name(), in_process=in_child_process)
    return Run(config.new_recorder(), sink, every=config.every)


def start(run: Run) -> None:
    if run.has_periods:
        import warnings  # noqa: F401 (Our imports are hidden, but it looks itself up by name.)
    if ".forkserver import main" in _statement():  # It outlives the program; its forks do the work.
        run.start_in_forks()
        return
    try:
        run.start()
        run.recorder.enable()
    except Exception:
        run.finish()  # Most likely the first process has ended. The child runs on.


def in_child_process(profile: ProfileData) -> ProfileData:
    return profile.in_process(_worker_name() or _program_name(), unpatched.os.getpid())


class ChildSink(Sink):
    """Hands the profile in through the spool."""

    def __init__(self, spool: Spool, imports: PrivateImports | None) -> None:
        self._spool, self._imports = spool, imports

    def open(self) -> None:
        GUARD.take_kill_warning()
        self._ticket = self._spool.new_ticket()
        self._spool.announce(self._ticket, _program_name())
        if os.name == "nt":
            Worker(self._save_if_asked, 0)

    def write(self, recorder: AnyRecorder, trigger: str) -> int:
        try:
            self._spool.begin_saving(self._ticket)
            profile = (
                self._imports.call(profile_of, recorder) if self._imports else profile_of(recorder)
            )
            self._spool.hand_in(self._ticket, in_child_process(profile))
        except Exception as error:  # The child's output is not ours to write to.
            self._spool.excuse(self._ticket, getattr(error, "strerror", "") or type(error).__name__)
            return 1
        return 0

    def exec_failed(self) -> None:
        self._spool.take_back(self._ticket)

    def for_fork(self) -> Sink:
        return self

    def _save_if_asked(self) -> float:
        """Windows ends a process without warning, so the one that ends it gives it a word first."""
        if not self._spool.is_asked_to_save(self._ticket):
            return monotonic() + _POLL_SECONDS
        GUARD.write_all()
        return NEVER


def warn_children_before_kills(spool: Spool) -> None:
    """Let a child that the program ends save its profile first, or else note why it could not."""
    global _spool
    if _spool is None:
        # The request for such a death goes unseen, but a worker goes on to set up its signals.
        before_each_call(_signal, "signal", lambda *_, **__: GUARD.take_death_with_parent)
        for name in "kill", "killpg":
            before_each_call(os, name, _before_kill)
        if sys.platform == "win32":
            before_each_call(_winapi, "TerminateProcess", _before_terminate)
    _spool = spool


def _before_kill(pid: object = None, number: object = None, *_: object, **__: object) -> None:
    if not isinstance(pid, int) or _spool is None:
        return
    if os.name == "nt":
        if number not in (_signal.CTRL_C_EVENT, _signal.CTRL_BREAK_EVENT):
            _spool.ask_to_save(pid)
    elif number == _signal.SIGKILL:
        _spool.prepare_kill(pid)


def _before_terminate(*_: object) -> None:
    """The caller is a Popen, of subprocess or of multiprocessing, which knows the pid."""
    caller = sys._getframe().f_back
    _before_kill(getattr(caller and caller.f_locals.get("self"), "pid", None))


def _statement() -> str:
    return sys.orig_argv[-len(sys.argv)] if sys.argv[:1] == ["-c"] else ""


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
    script = unpatched.os.path.basename(sys.argv[0]) if sys.argv else ""
    return "python" if script in ("", "-", "-c") else script.removesuffix(".exe")
