"""A line on the terminal that says what is going on, and leaves nothing behind."""

from __future__ import annotations

import os
from time import monotonic

from fastlsprof._os.worker import Worker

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
    """Shows `doing` and the seconds spent, once the body of a `with` has taken long."""

    def __init__(self, write: Callable[[str], None] | None, doing: str) -> None:
        super().__init__(write)
        self.doing, self._start = doing, monotonic()
        self._worker: Worker | None = None

    def __enter__(self) -> SlowWork:
        try:
            self._worker = self._write and Worker(self._show_seconds, self._start + PATIENCE)
        except RuntimeError:  # Python is shutting down, or has no thread to spare.
            self._worker = None
        return self

    def __exit__(self, *_: object) -> None:
        if self._worker:
            self._worker.stop()
        super().__exit__()

    def _show_seconds(self) -> float:
        self.show(f"{self.doing}: {monotonic() - self._start:.0f} s")
        return monotonic() + REFRESH
