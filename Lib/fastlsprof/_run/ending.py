"""Ending the process as it would have ended unprofiled, once the result is delivered."""

from __future__ import annotations

import _imp

# The signal module would turn our handler into a plain 0, and it imports enum.
import _signal  # type: ignore[import-not-found]
import _thread
import os
import sys

from fastlsprof._core import (
    call_unseen,
    delay_death_with_parent,
    dies_with_parent,
    intercept,
    limit_sigterm_delay,
    restart_sigterm_countdown,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import TracebackType
    from typing import Any

# How long SIGTERM waits for the main thread to leave a C call, and then for the delivery.
GRACE_SECONDS = 5
DELIVERY_SECONDS = 60

# The occasions for a delivery. Only in an orderly ending would Python flush the program's output.
# An exec may fail, so the recording goes on, and another delivery may follow.
ORDERLY, ABRUPT, BEFORE_EXEC = range(3)

_set_handler, _exit = _signal.signal, os._exit  # as they are before we intercept them
_guards: list[TerminationGuard] = []  # the command's, and that of a Continuous in its program


def is_success(ending: BaseException | None) -> bool:
    return ending is None or (isinstance(ending, SystemExit) and ending.code in (None, 0))


def hide_our_frames(error: BaseException) -> None:
    """See that *error*, once raised out of the program, is shown without our part of the stack.

    Leaving the rest to the interpreter keeps the exit status, ``python -i``, the order of the
    shutdown and death by SIGINT as they are.
    """
    theirs = error.__traceback__
    ours = __package__, sys._getframe(1).f_globals["__package__"]  # and the front end that asks
    while theirs and str(theirs.tb_frame.f_globals.get("__package__")).startswith(ours):
        theirs = theirs.tb_next
    their_hook = sys.excepthook

    def hook(kind: type[BaseException], value: BaseException, stack: TracebackType | None) -> None:
        sys.excepthook = their_hook
        if value is error:
            stack = value.__traceback__ = sys.last_traceback = theirs
        try:
            their_hook(kind, value, stack)
        except BaseException as failure:
            failure.__traceback__ = failure.__traceback__ and failure.__traceback__.tb_next
            raise

    sys.excepthook = hook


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


def before_calls_in(module_name: str, name: str, before: Callable[..., object]) -> None:
    """The same in an extension module, once it is imported. To import it would slow every start."""

    def hook(module: object = None, *_: object, **__: object) -> None:
        if type(module) is type(os) and vars(module).get("__name__") == module_name:
            before_each_call(module, name, before)

    for loader in "exec_builtin", "exec_dynamic":
        before_each_call(_imp, loader, hook)
    hook(sys.modules.get(module_name))


class TerminationGuard:
    """Delivers the result before SIGTERM, os._exit or an exec ends the process that it watches."""

    def __init__(self, stop: Callable[[], None]) -> None:
        self._stop = stop
        self._pid: int | None = None
        self._fatal_signal = 0  # the one to die of, once it has come
        self._handler = _disguised_as_default(self._on_sigterm)
        _guards.append(self)
        before_each_call(_signal, "signal", self._before_signal)
        before_each_call(os, "_exit", self._before_exit)
        before_each_call(os, "execv", self._before_exec)  # The other os.exec* call these two.
        before_each_call(os, "execve", self._before_exec)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.stand_down)

    def watch(self, deliver: Callable[[int], int], exec_failed: Callable[[], None]) -> None:
        """Watch this process, but not its forks. *deliver* is told the occasion."""
        self._deliver, self._exec_failed = deliver, exec_failed
        self._turn = _thread.RLock()  # held by the thread that is ending the process
        self._delivering = self._delivered = False
        self._fatal_signal = 0
        self._pid = os.getpid()
        self._take_sigterm()

    def finish(self) -> int:
        """End in an orderly way. Return 0, or the exit status for a failed delivery."""
        if self._pid != os.getpid():
            self._stop()
            return 0
        with self._turn:
            try:
                with _HeldSignals():
                    return self._deliver_once(ORDERLY)
            finally:
                self.stand_down()
                self._die_if_terminated()

    def _deliver_once(self, occasion: int) -> int:
        if self._delivered:
            return 0
        self._delivering = True
        try:
            if occasion != BEFORE_EXEC:
                self._delivered = True
                self._stop()
            return self._deliver(occasion)
        finally:
            self._delivering = False

    def deliver_for_all(self) -> None:
        """Only one guard gets to hear of an abrupt ending."""
        for guard in reversed(_guards):
            if guard._pid == os.getpid():
                with guard._turn:
                    guard._deliver_once(ABRUPT)

    def _before_exit(self, *arguments: Any, **keywords: Any) -> None:
        status: Any = arguments[0] if arguments else keywords.get("status")
        if self._pid != os.getpid() or len(arguments) + len(keywords) != 1 or not _is_c_int(status):
            return  # The builtin raises for a bad status, and the program goes on.
        with _HeldSignals(), self._turn:
            try:
                self.deliver_for_all()
            finally:
                _exit(status)

    def _before_exec(self, path: Any = None, *_: object, **__: object) -> object:
        if self._pid != os.getpid() or self._delivered or not _may_run(path):
            return None
        self._turn.acquire()
        try:
            with _HeldSignals():
                self._deliver_once(BEFORE_EXEC)
        except BaseException:
            self._after_failed_exec()
            raise
        self._die_if_terminated()
        if self._fatal_signal:  # Only the main thread can see to that, and an exec would stop it.
            self._turn.release()
            never = _thread.allocate_lock()
            while True:
                never.acquire()
        return self._after_failed_exec

    def _after_failed_exec(self) -> None:
        try:
            self._exec_failed()
        finally:
            self._turn.release()

    def _before_signal(self, number: object = None, *_: object, **__: object) -> object:
        """A server restores the default in order to die of the signal that it has handled."""
        return self._take_sigterm if number == _signal.SIGTERM else None

    def _take_sigterm(self) -> None:
        # Process 1 is immune to SIGTERM unless it has a handler.
        if self._pid == os.getpid() != 1 and _signal.getsignal(_signal.SIGTERM) == _signal.SIG_DFL:
            try:
                _set_handler(_signal.SIGTERM, self._handler)
            except ValueError:
                return  # Only the main thread can handle signals.
            limit_sigterm_delay(GRACE_SECONDS)

    def take_death_with_parent(self) -> None:
        """If SIGKILL is to come when the forking thread ends, get a signal to deliver on first."""
        if self._pid != os.getpid() or not dies_with_parent():
            return
        spare = _signal.SIGRTMAX - 3  # Programs count up from SIGRTMIN.
        blocked = _signal.pthread_sigmask(_signal.SIG_BLOCK, ())
        if _signal.getsignal(spare) == _signal.SIG_DFL and spare not in blocked:
            try:
                _set_handler(spare, self._handler)
            except ValueError:
                return  # Only the main thread can handle signals.
            delay_death_with_parent(spare, GRACE_SECONDS)

    def _on_sigterm(self, number: int, frame: object) -> None:
        self._fatal_signal = number if number == _signal.SIGTERM else _signal.SIGKILL
        restart_sigterm_countdown(DELIVERY_SECONDS)
        with self._turn:
            if self._delivering:
                return  # The delivery that this signal interrupted goes on, and death follows it.
            with _HeldSignals():
                try:
                    self.deliver_for_all()
                finally:
                    self._die_if_terminated()

    def _die_if_terminated(self) -> None:
        if self._fatal_signal:
            for guard in _guards:
                guard.stand_down()
            if os.name == "nt":  # where os.kill sends no signal, and gives another exit status
                _signal.raise_signal(self._fatal_signal)
            os.kill(os.getpid(), self._fatal_signal)

    def stand_down(self) -> None:
        """Stop watching, with no delivery."""
        self._pid = None
        if _signal.getsignal(_signal.SIGTERM) is self._handler:
            try:
                _set_handler(_signal.SIGTERM, _signal.SIG_DFL)
            except ValueError:
                return  # The main thread runs the handler, and comes here in its turn.
            for guard in _guards:
                guard._take_sigterm()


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

    bind: Any = type(handler)  # types.MethodType, which adds no frame for a profile to show

    class Handler(int):
        __call__ = staticmethod(bind(call_unseen, handler))

    return Handler(_signal.SIG_DFL)
