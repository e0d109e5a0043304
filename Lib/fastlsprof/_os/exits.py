"""Writing the profile when a process ends without its exit handlers: a signal, os._exit, exec."""

from __future__ import annotations

# The signal module would turn our handler into a plain 0, and it imports enum.
import _signal  # type: ignore[import-not-found]
import os
import stat
import sys

from fastlsprof._core import (
    accept_fatal_signal,
    delay_death_with_parent,
    die_of_signal,
    dies_with_parent,
    guard_signal,
    intercept,
    signal_action,
)

from . import unpatched
from .lifecycle import own_work, unseen
from .worker import real_threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Protocol

    class Guarded(Protocol):
        def at_exit(self, kind: str) -> None: ...
        def exec_failed(self) -> None: ...


# The signals by which a user, a terminal, a supervisor or a limit ends a process. Those of a crash
# leave no safe moment to write in, and a handler for SIGPIPE would let the program run on.
_ENDING_SIGNALS = [
    getattr(_signal, f"SIG{name}")
    for name in ("TERM", "HUP", "INT", "QUIT", "BREAK", "USR1", "USR2", "ALRM", "XCPU")
    if hasattr(_signal, f"SIG{name}")
]

# Sent ahead of SIGKILL to a child that can save its profile first. Programs count up from SIGRTMIN.
KILL_WARNING = _signal.SIGRTMAX - 3 if sys.platform == "linux" else 0

# How long such a signal waits for the main thread to leave a C call, and then for the write.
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
    """Lets runs write their profiles before a signal, os._exit or an exec ends the process."""

    def __init__(self) -> None:
        self._runs: list[Guarded] = []
        self._pid: int | None = None  # of the process that the runs belong to
        self._is_installed = self._is_setting_handler = False
        self._handler = _disguised_as_default(self._on_fatal_signal)

    def watch(self, run: Guarded) -> None:
        """Guard a run in this process, but not in its forks."""
        if not self._is_installed:  # The patches cannot be taken off again, so one set serves all.
            self._is_installed = True
            before_each_call(_signal, "signal", self._before_signal)
            before_each_call(os, "_exit", self._before_exit)
            before_each_call(os, "execv", self._before_exec)  # The other os.exec* call these two.
            before_each_call(os, "execve", self._before_exec)
        if self._pid != unpatched.os.getpid():
            self._exit_lock = real_threads.RLock()  # held by the thread that is ending the process
            self._is_writing = False
            self._awaits_kill = True  # whether SIGKILL will follow a KILL_WARNING
            self._fatal_signal = 0  # the one to die of, once it has come
            self._runs, self._pid = [], unpatched.os.getpid()
        self._runs.append(run)
        for number in _ENDING_SIGNALS:
            if signal_action(number) != "other":
                self._take(number)

    def unwatch(self, run: Guarded) -> None:
        self._runs = [other for other in self._runs if other is not run]
        if not self._is_watching():
            self._give_back_signals()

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
        return bool(self._runs) and self._pid == unpatched.os.getpid()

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
        return self._after_failed_exec

    def _after_failed_exec(self) -> None:
        try:
            for run in self._runs:
                run.exec_failed()
        finally:
            self._exit_lock.release()

    def _before_signal(self, number: object = None, *_: object, **__: object) -> object:
        """A server restores the default in order to die of the signal that it has handled."""
        return (lambda: self._take(number)) if number in _ENDING_SIGNALS else None

    def take_kill_warning(self) -> bool:
        """Handle KILL_WARNING where there is one, and return whether that was done."""
        return bool(KILL_WARNING) and self._take(KILL_WARNING)

    def take_death_with_parent(self) -> None:
        """If SIGKILL is to come when the forking thread ends, get a signal to write on first."""
        if self._is_watching() and dies_with_parent():
            is_blocked = KILL_WARNING in _signal.pthread_sigmask(_signal.SIG_BLOCK, ())
            if not is_blocked and self.take_kill_warning():
                self._awaits_kill = False
                delay_death_with_parent(KILL_WARNING)

    def _take(self, number: Any) -> bool:
        """Handle a signal if it would end the process. Process 1 is immune without a handler."""
        if (
            not self._is_watching()
            or self._pid == 1
            or _signal.getsignal(number) != _signal.SIG_DFL
        ):
            return False
        self._is_setting_handler = True
        try:
            _set_handler(number, self._handler)
            guard_signal(number, GRACE_SECONDS, unseen(self._on_console_event))
        except ValueError:
            return False  # Only the main thread can handle signals.
        finally:
            self._is_setting_handler = False
        return True

    def _give_back_signals(self) -> None:
        for number in _ENDING_SIGNALS:
            if _signal.getsignal(number) is self._handler and signal_action(number) == "guarded":
                try:
                    _set_handler(number, _signal.SIG_DFL)
                except ValueError:
                    return  # Only the main thread can. The handler still ends the process.

    def _on_console_event(self) -> None:
        """C calls this on Windows, for an event of the console that ends the process."""
        accept_fatal_signal(WRITE_SECONDS)
        self.write_all()

    def _on_fatal_signal(self, number: int, frame: object) -> None:
        # C sees each real signal, except for one that comes just as the handlers are installed.
        fatal = accept_fatal_signal(WRITE_SECONDS) or (number if self._is_setting_handler else 0)
        if not fatal:
            return  # simulated, as by _thread.interrupt_main, which the default action ignores
        self._fatal_signal = fatal
        if self._pid != unpatched.os.getpid():  # a fork from C, whose copy of the lock may be held
            die_of_signal(fatal)
        with self._exit_lock:
            if not self._is_writing:  # or else that write goes on, and death follows it
                self._die_if_terminated()

    def _die_if_terminated(self) -> None:
        if self._fatal_signal:
            with _HeldSignals():
                try:
                    self.write_all()
                    if KILL_WARNING and self._fatal_signal == _signal.SIGKILL and self._awaits_kill:
                        unpatched.time.sleep(GRACE_SECONDS)  # or the killer might find no process
                finally:
                    die_of_signal(self._fatal_signal)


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
        mode = unpatched.os.stat(path).st_mode
    except (TypeError, ValueError, OSError):
        return False
    return stat.S_ISREG(mode) and bool(os.name == "nt" or mode & 0o111)


def _disguised_as_default(handler: Callable[..., None]) -> int:
    """Return a handler that ``signal.getsignal`` and ``signal.signal`` report as ``SIG_DFL``.

    Programs look there to decide whether to install their own handler, and whether it should
    call the previous one.
    """

    class Handler(int):
        __call__ = staticmethod(unseen(handler))

    return Handler(_signal.SIG_DFL)


GUARD = _Guard()
