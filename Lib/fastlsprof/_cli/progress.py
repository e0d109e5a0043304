"""A line on the terminal that says what is going on, and leaves nothing behind."""

from __future__ import annotations

import _thread
import os
from time import monotonic

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

CLEAR_LINE = "\r\x1b[K"
PATIENCE, REFRESH = 2.0, 0.5  # seconds


class ProgressLine:
    """Erased at the end of a `with`. Without a terminal to *write* to, it does nothing."""

    def __init__(self, write: Callable[[str], None] | None) -> None:
        self._write, self._shown = write, False

    def __enter__(self) -> ProgressLine:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            self.show("")

    def show(self, text: str) -> None:
        if self._write is not None:
            self._shown = bool(text)
            try:  # A line that wraps could not be erased.
                self._write(CLEAR_LINE + text[: (os.get_terminal_size(2).columns or 80) - 1])
            except OSError:
                self._write = None  # A terminal that has gone must not cost the result.


class SlowWork(ProgressLine):
    """Shows `doing` and the seconds spent, once the body of a `with` has taken long.

    The thread is not one of `threading`, whose list and hooks are the profiled program's.
    """

    def __init__(self, write: Callable[[str], None] | None, doing: str) -> None:
        super().__init__(write)
        self.doing = doing
        self._working, self._showing = _thread.allocate_lock(), _thread.allocate_lock()

    def __enter__(self) -> SlowWork:
        self._working.acquire()
        if self._write is not None:
            self._showing.acquire()
            try:
                _thread.start_new_thread(self._keep_showing, (monotonic(),))
            except RuntimeError:  # Python is shutting down, or has no thread to spare.
                self._showing.release()
        return self

    def __exit__(self, *_: object) -> None:
        self._working.release()
        with self._showing:
            super().__exit__()

    def _keep_showing(self, start: float) -> None:
        try:
            wait = PATIENCE
            while not self._working.acquire(timeout=wait):
                self.show(f"{self.doing}: {monotonic() - start:.0f} s")
                wait = REFRESH
        finally:
            self._showing.release()
