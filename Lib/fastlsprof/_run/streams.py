"""Writing to files and to the standard streams, whatever state they are in."""

from __future__ import annotations

import errno
import os

from fastlsprof._files import check_writable, write_atomically

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO

_STDOUT, _STDERR = 1, 2


class Destination:
    """A file, or standard output. Made before the work, so that a bad one is refused at once."""

    def __init__(self, path: str | None, stdout: TextIO, stderr: TextIO) -> None:
        self.stdout, self._stderr = stdout, stderr
        self._name = "the report" if path is None else repr(path)
        if path == "/dev/stdout":  # Opening it anew would empty a file that it is redirected to.
            path = None
        self._path = path
        if path is not None:
            try:
                check_writable(path)
            except OSError as error:
                raise SystemExit(f"fastlsprof: {self._describe(error)}") from None
            if not os.path.isabs(path):  # The program may change directory.
                self._path = os.path.join(os.getcwd(), path)

    def write(self, content: str | bytes) -> int:
        """Return 0, or the exit status for a failure. Text is only for standard output."""
        try:
            if isinstance(content, str):
                _write_text(content, self.stdout, _STDOUT)
            elif self._path is None:
                _write_bytes(content, _STDOUT)
            else:
                write_atomically(self._path, content)
        except OSError as error:
            if self._path is None:
                _discard_output(_STDOUT)  # Or Python's last flush would fail as well.
            if error.errno == errno.EPIPE:
                return errno.EPIPE  # The reader has seen enough, as with `| head`.
            self.complain(self._describe(error))
            return 1
        return 0

    def complain(self, message: str) -> None:
        try:
            _write_text(f"fastlsprof: {message}\n", self._stderr, _STDERR)
        except OSError:
            _discard_output(_STDERR)

    def _describe(self, error: OSError) -> str:
        return f"cannot write {self._name}: {error.strerror}"


def _write_text(text: str, stream: TextIO | None, descriptor: int) -> None:
    """Write to *stream*, or to the descriptor beneath it if the stream is no longer usable."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    data = text.encode(encoding, "backslashreplace")
    if stream is not None:
        try:
            stream.write(data.decode(encoding))
            stream.flush()
        except (ValueError, RuntimeError):
            pass  # Closed, detached, or interrupted in mid-write by the signal that we handle.
        else:
            return
    _write_bytes(data, descriptor)


def _write_bytes(data: bytes, descriptor: int) -> None:
    with open(descriptor, "wb", closefd=False) as raw:
        raw.write(data)


def _discard_output(descriptor: int) -> None:
    null = os.open(os.devnull, os.O_WRONLY)
    if null != descriptor:
        os.dup2(null, descriptor)
        os.close(null)
