"""Ending the process as it would have ended unprofiled, once the result is delivered."""

from __future__ import annotations

# The signal module would turn our handler into a plain 0, and it imports enum.
import _signal  # type: ignore[import-not-found]
import _thread
import os
import sys

from fastlsprof._core import limit_sigterm_delay

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import TracebackType

# How long SIGTERM waits for the main thread to leave a C call, and then for the delivery.
GRACE_SECONDS = 5
DELIVERY_SECONDS = 60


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


class TerminationGuard:
    """Delivers the result once, in the original process only, and before SIGTERM ends it."""

    def __init__(self, stop: Callable[[], None], deliver: Callable[[], int]) -> None:
        self._stop = stop
        self._deliver = deliver
        self._pid = os.getpid()
        self._delivery_begun = _thread.allocate_lock()
        self._terminated = False
        self._handler = _disguised_as_default(self._on_sigterm)

    def __enter__(self) -> TerminationGuard:
        # Process 1 is immune to SIGTERM unless it has a handler.
        if _signal.getsignal(_signal.SIGTERM) == _signal.SIG_DFL and self._pid != 1:
            try:
                _signal.signal(_signal.SIGTERM, self._handler)
            except ValueError:
                return self  # Only the main thread can handle signals.
            limit_sigterm_delay(GRACE_SECONDS)
            if hasattr(os, "register_at_fork"):
                os.register_at_fork(after_in_child=self._restore_default)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._restore_default()
        if self._terminated:
            os.kill(os.getpid(), _signal.SIGTERM)

    def deliver(self) -> int:
        if os.getpid() == self._pid and self._delivery_begun.acquire(blocking=False):
            return self._deliver()
        return 0

    def _on_sigterm(self, *signal_and_frame: object) -> None:
        self._stop()
        self._terminated = True
        if hasattr(_signal, "alarm") and _signal.alarm(0):  # limit_sigterm_delay's countdown
            _signal.alarm(DELIVERY_SECONDS)
        # A delivery that this signal interrupted goes on, and __exit__ follows it.
        if self._delivery_begun.acquire(blocking=False):
            try:
                if os.getpid() == self._pid:
                    self._deliver()
            finally:
                self.__exit__()

    def _restore_default(self) -> None:
        if _signal.getsignal(_signal.SIGTERM) is self._handler:
            _signal.signal(_signal.SIGTERM, _signal.SIG_DFL)


def _disguised_as_default(handler: Callable[..., None]) -> int:
    """Return a handler that ``signal.getsignal`` and ``signal.signal`` report as ``SIG_DFL``.

    Programs look there to decide whether to install their own handler, and whether it should
    call the previous one.
    """

    class Handler(int):
        __call__ = staticmethod(handler)

    return Handler(_signal.SIG_DFL)
