"""Console: how a front end hands results and messages to the user."""

from __future__ import annotations

import sys

from fastlsprof._os.files import absolute, check_writable, write_atomically

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    T = TypeVar("T")


class Console:
    """Prints, and saves to *path*. It is made before the work, so a bad path raises ValueError.

    `show` and `save` return 0, or the exit status for a failure. Raising would hide how the program
    ended.
    """

    def __init__(self, path: str | None = None) -> None:
        self.stream: Any = sys.stdout  # what a view is styled for
        self._path, self._name = path, repr(path)
        if path is not None:
            try:
                check_writable(path)
                self._path = absolute(path)  # The program may change directory.
            except OSError as error:
                raise ValueError(f"cannot write {self._name}: {error.strerror}") from None

    def show(self, content: str | bytes) -> int:
        print(content if isinstance(content, str) else content.decode(), end="")
        return 0

    def save(self, content: bytes) -> int:
        """Without a path, the content is shown."""
        if self._path is None:
            return self.show(content)
        try:
            write_atomically(self._path, content)
        except OSError as error:
            return self._fail(self._name, error)
        self.confirm(f"Profile written to {self._name}.")
        return 0

    def warn(self, warning: str) -> None:
        if warning:
            self.complain(f"warning: {warning}")

    def complain(self, message: str) -> None:
        print(f"fastlsprof: {message}", file=sys.stderr)

    def wait_for(self, work: Callable[[], T]) -> T:
        """Do work that may take long."""
        return work()

    def confirm(self, message: str) -> None:
        """Say what was written."""
        self.show(f"{message}\n")

    def _fail(self, name: str, error: OSError) -> int:
        self.complain(f"cannot write {name}: {error.strerror}")
        return 1
