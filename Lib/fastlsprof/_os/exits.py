"""Writing the profile when a process ends without its exit handlers: SIGTERM, os._exit, exec."""

from __future__ import annotations

# The signal module would turn our handler into a plain 0, and it imports enum.
import _signal  # type: ignore[import-not-found]
import os
import sys

from fastlsprof._core import (
    delay_death_with_parent,
    dies_with_parent,
    intercept,
    limit_sigterm_delay,
    restart_sigterm_countdown,
)

from .lifecycle import own_work, unseen
from .worker import real_threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Protocol

    class Guarded(Protocol):
        def at_exit(self, kind: str) -> None: ...
        def exec_failed(self) -> None: ...


# How long SIGTERM waits for the main thread to leave a C call, and then for the write.
GRACE_SECONDS = 5
WRITE_SECONDS = 60

# The kinds of exit. Only at an orderly one would Python flush the program's output. An exec may
# fail, so the recording goes on, and another write may follow.
ORDERLY, ABRUPT, BEFORE_EXEC = "orderly", "abrupt", "before exec"

_set_handler, _exit = _signal.signal, os._exit  # as they are before we intercept them


def before_each_call(module: object, name: str, before: Callable[..., object]) -> None:
    """Have a builtin call *before* with its arguments, and afterwards whatever that returns."""
    builtin = getattr(module, name, None)
    if not isinstance(builtin, type(len)):
        return
    stand_in = intercept(builtin, before)
    setattr(module, name, stand_in)
    if module is os:
        setattr(sys.modules[os.name], name, stand_in)  # where pickle looks for it
        if builtin in os.supports_fd:
            os.supports_fd.add(stand_in)


class _Guard:
    """Lets runs write their profiles before SIGTERM, os._exit or an exec ends the process."""

    def __init__(self) -> None:
        self._runs: list[Guarded] = []
        self._pid: int | None = None  # of the process that the runs belong to
        self._is_installed = False
        self._handler = _disguised_as_default(self._on_fatal_signal)

    def watch(self, run: Guarded) -> None:
        """Guard a run in this process, but not in its forks."""
        if not self._is_installed:  # The patches cannot be taken off again, so one set serves all.
            self._is_installed = True
            before_each_call(_signal, "signal", self._before_signal)
            before_each_call(os, "_exit", self._before_exit)
            before_each_call(os, "execv", self._before_exec)  # The other os.exec* call these two.
            before_each_call(os, "execve", self._before_exec)
        if self._pid != os.getpid():
            self._exit_lock = real_threads.RLock()  # held by the thread that is ending the process
            self._is_writing = False
            self._fatal_signal = 0  # the one to die of, once it has come
            self._runs, self._pid = [], os.getpid()
        self._runs.append(run)
        self._take_sigterm()

    def unwatch(self, run: Guarded) -> None:
        self._runs = [other for other in self._runs if other is not run]
        if not self._is_watching():
            self._give_back_sigterm()

    def finish(self, run: Guarded) -> None:
        """End one run in an orderly way, with a signal that comes meanwhile put off until after."""
        with self._exit_lock:
            try:
                with _HeldSignals():
                    self._write([run], ORDERLY)
            finally:
                self.unwatch(run)
                self._die_if_terminated()

    def write_all(self) -> None:
        """The process is about to end abruptly."""
        if self._is_watching():
            with self._exit_lock:
                self._write(self._runs, ABRUPT)

    def _is_watching(self) -> bool:
        return bool(self._runs) and self._pid == os.getpid()

    def _write(self, runs: list[Guarded], kind: str) -> None:
        was_writing, self._is_writing = self._is_writing, True
        try:
            for run in runs[::-1]:  # A Continuous in the program ends before the command's run.
                own_work(run.at_exit, kind)
        finally:
            self._is_writing = was_writing

    def _before_exit(self, *arguments: Any, **keywords: Any) -> None:
        status: Any = arguments[0] if arguments else keywords.get("status")
        if not self._is_watching() or len(arguments) + len(keywords) != 1 or not _is_c_int(status):
            return  # The builtin raises for a bad status, and the program goes on.
        with _HeldSignals(), self._exit_lock:
            try:
                self.write_all()
            finally:
                _exit(status)

    def _before_exec(self, path: Any = None, *_: object, **__: object) -> object:
        if not self._is_watching() or not _may_run(path):
            return None
        self._exit_lock.acquire()
        try:
            with _HeldSignals():
                self._write(self._runs, BEFORE_EXEC)
        except BaseException:
            self._after_failed_exec()
            raise
        self._die_if_terminated()
        if self._fatal_signal:  # The main thread is to die of it, which an exec would prevent.
            self._exit_lock.release()
            never = real_threads.allocate_lock()
            while True:
                never.acquire()
        return self._after_failed_exec

    def _after_failed_exec(self) -> None:
        try:
            for run in self._runs:
                run.exec_failed()
        finally:
            self._exit_lock.release()

    def _before_signal(self, number: object = None, *_: object, **__: object) -> object:
        """A server restores the default in order to die of the signal that it has handled."""
        return self._take_sigterm if number == _signal.SIGTERM else None

    def _take_sigterm(self) -> None:
        # Process 1 is immune to SIGTERM unless it has a handler.
        if self._is_watching() and self._pid != 1 and self._take(_signal.SIGTERM):
            limit_sigterm_delay(GRACE_SECONDS)

    def take_death_with_parent(self) -> None:
        """If SIGKILL is to come when the forking thread ends, get a signal to write on first."""
        if self._is_watching() and dies_with_parent():
            spare = _signal.SIGRTMAX - 3  # Programs count up from SIGRTMIN.
            if spare not in _signal.pthread_sigmask(_signal.SIG_BLOCK, ()) and self._take(spare):
                delay_death_with_parent(spare, GRACE_SECONDS)

    def _take(self, number: int) -> bool:
        if _signal.getsignal(number) != _signal.SIG_DFL:
            return False
        try:
            _set_handler(number, self._handler)
        except ValueError:
            return False  # Only the main thread can handle signals.
        return True

    def _give_back_sigterm(self) -> None:
        if _signal.getsignal(_signal.SIGTERM) is self._handler:
            try:  # noqa: SIM105 (contextlib is slow to import)
                _set_handler(_signal.SIGTERM, _signal.SIG_DFL)
            except ValueError:
                pass  # The main thread runs the handler, and comes here in its turn.

    def _on_fatal_signal(self, number: int, frame: object) -> None:
        self._fatal_signal = number if number == _signal.SIGTERM else _signal.SIGKILL
        restart_sigterm_countdown(WRITE_SECONDS)
        if self._pid != os.getpid():  # a fork from C, whose copy of the lock may be held
            self._die()
        with self._exit_lock:
            if not self._is_writing:  # or else that write goes on, and death follows it
                self._die_if_terminated()

    def _die_if_terminated(self) -> None:
        if self._fatal_signal:
            with _HeldSignals():
                try:
                    self.write_all()
                finally:
                    self._die()

    def _die(self) -> None:
        self._runs = []
        self._give_back_sigterm()
        if os.name == "nt":  # where os.kill sends no signal, and gives another exit status
            _signal.raise_signal(self._fatal_signal)
        os.kill(os.getpid(), self._fatal_signal)


class _HeldSignals:
    """The program's handlers wait until after this block, which they might end by raising."""

    def __enter__(self) -> None:
        self._handlers: dict[int, object] = {}
        self._arrived: list[int] = []
        for number in range(1, _signal.NSIG):
            handler = _signal.getsignal(number)
            if handler in (None, _signal.SIG_DFL, _signal.SIG_IGN, _signal.default_int_handler):
                continue
            try:
                _set_handler(number, lambda number, _: self._arrived.append(number))
            except ValueError:
                return  # Handlers interrupt only the main thread.
            self._handlers[number] = handler

    def __exit__(self, *exc_info: object) -> None:
        for number, handler in self._handlers.items():
            _set_handler(number, handler)
        for number in self._arrived:
            _signal.raise_signal(number)


def _is_c_int(value: Any) -> bool:
    return hasattr(value, "__index__") and -(2**31) <= value.__index__() < 2**31


def _may_run(path: Any) -> bool:
    """False if an exec is bound to fail, as most do on the way through PATH."""
    try:
        return os.path.isfile(path) and bool(os.name == "nt" or os.stat(path).st_mode & 0o111)
    except (TypeError, OSError):
        return False


def _disguised_as_default(handler: Callable[..., None]) -> int:
    """Return a handler that ``signal.getsignal`` and ``signal.signal`` report as ``SIG_DFL``.

    Programs look there to decide whether to install their own handler, and whether it should
    call the previous one.
    """

    class Handler(int):
        __call__ = staticmethod(unseen(handler))

    return Handler(_signal.SIG_DFL)


GUARD = _Guard()
