"""Delivering through the standard streams, whatever state they are in."""

from __future__ import annotations

import errno
import os
import stat
import sys

from fastlsprof._cli.progress import ProgressLine, SlowWork
from fastlsprof._core import garbles_escapes
from fastlsprof._run.delivery import Delivery

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO

_STDOUT, _STDERR = 1, 2
_HIGHEST_COPY = 1023  # far from the numbers that the program gets, yet with a small table
_READER_GONE = errno.EINVAL if os.name == "nt" else errno.EPIPE


class StreamDelivery(Delivery):
    """Keeps the streams as they are before the program runs. A bad path ends the command."""

    may_flush = True  # whether what the program has left in their buffers may be written

    def __init__(self, path: str | None) -> None:
        self.stdout = sys.stdout
        # Opening such a path anew would empty a file, and by then perhaps one of the program's.
        number = _STDOUT if path is None else _descriptor_named(path)
        try:
            super().__init__(None if number == _STDOUT else path)
        except ValueError as error:
            raise SystemExit(f"fastlsprof: {error}") from None
        if path is not None:
            self._name = repr(path)
        if number is not None:
            self._path = None
        self._report = _Outlet(number or _STDOUT, sys.stdout)
        self._messages = _Outlet(_STDERR, sys.stderr)
        can_erase = os.isatty(_STDERR) and not garbles_escapes(_STDERR)
        self._on_terminal = self._write_aside if can_erase else None

    def progress_line(self) -> ProgressLine:
        return ProgressLine(self._on_terminal)

    def slow_work(self, doing: str, *, shown: bool = True) -> SlowWork:
        return SlowWork(self._on_terminal if shown else None, doing)

    def _write_aside(self, text: str) -> None:
        self._messages.write(text, may_flush=False)

    def keep_descriptors(self) -> None:
        """Prepare for a program that closes or redirects them."""
        if self._path is None:
            self._report.keep()
        if not self._messages.is_awaited():  # A mere message is no reason to hold up a reader.
            self._messages.keep()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.release_descriptors)

    def release_descriptors(self) -> None:
        self._report.release()
        self._messages.release()

    def show(self, content: str | bytes) -> None:
        self._report.write(content, self.may_flush)

    def complain(self, message: str) -> None:
        try:
            self._messages.write(f"fastlsprof: {message}\n", self.may_flush)
        except OSError:
            self._messages.discard(self.may_flush)

    def _confirm(self) -> None:
        """Standard output is the program's."""

    def _fail(self, error: OSError) -> int:
        if self._path is None:
            self._report.discard(self.may_flush)
        if error.errno == errno.EPIPE or (self._path is None and error.errno == _READER_GONE):
            return errno.EPIPE  # The reader has seen enough, as with `| head`.
        return super()._fail(error)


class _Outlet:
    """The file that the user put behind a descriptor, whatever the program puts there later."""

    def __init__(self, number: int, stream: TextIO | None) -> None:
        self._number, self._stream = number, stream
        self._status = _status_of(number)
        self._copy: int | None = None

    def is_awaited(self) -> bool:
        """Whether another process may be waiting for it to be closed."""
        mode = self._status.st_mode if self._status else 0
        return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)

    def keep(self) -> None:
        limit = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 0
        numbers = range(limit - 1 if 0 < limit <= _HIGHEST_COPY else _HIGHEST_COPY, _STDERR, -1)
        free = next((number for number in numbers if not _status_of(number)), None)
        if self._status and free:
            self._copy = os.dup2(self._number, free, inheritable=False)

    def release(self) -> None:
        copy, self._copy = self._copy, None
        if copy is not None and self._seems_at(copy):
            os.close(copy)

    def write(self, content: str | bytes, may_flush: bool) -> None:
        if isinstance(content, str):
            encoding = getattr(self._stream, "encoding", None) or "utf-8"
            text = content.encode(encoding, "backslashreplace").decode(encoding)
            content = text.replace("\n", os.linesep).encode(encoding)
            if may_flush and self._stream is not None and self._is_at(self._number):
                try:
                    self._stream.write(text)
                    self._stream.flush()
                except (ValueError, RuntimeError):
                    pass  # Closed, detached, or in the middle of another write.
                else:
                    return
        # On a terminal, or after 2>&1, either standard descriptor leads to the same place.
        for number in self._number, self._copy, _STDOUT, _STDERR:
            if number is not None and self._is_at(number):
                with open(number, "wb", closefd=False) as raw:
                    raw.write(content)
                return
        closed = f"the program closed or redirected descriptor {self._number}; use -o FILE"
        raise OSError(errno.EBADF, closed if self._status else os.strerror(errno.EBADF))

    def discard(self, may_flush: bool) -> None:
        """After a failed write, or Python's last flush would fail as well."""
        if may_flush and self._seems_at(self._number):
            null = os.open(os.devnull, os.O_WRONLY)
            os.dup2(null, self._number)
            os.close(null)

    def _is_at(self, number: int) -> bool:
        """On Windows all pipes and consoles look alike, and so only our copy is certain."""
        has_identity = self._status and self._status.st_ino
        return self._seems_at(number) and bool(
            has_identity or number == (self._copy or self._number)
        )

    def _seems_at(self, number: int) -> bool:
        status = _status_of(number)
        return bool(status and self._status and os.path.samestat(status, self._status))


def _status_of(descriptor: int) -> os.stat_result | None:
    try:
        return os.fstat(descriptor)
    except OSError:
        return None


def _descriptor_named(path: str) -> int | None:
    folder, _, name = path.rpartition("/")
    if folder in ("/dev/fd", "/proc/self/fd") and name.isdecimal() and 0 < int(name) < 2**31:
        return int(name)
    return {"/dev/stdout": _STDOUT, "/dev/stderr": _STDERR}.get(path)
