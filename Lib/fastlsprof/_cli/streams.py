"""Delivering through the standard streams, whatever state they are in."""

from __future__ import annotations

import errno
import os
import sys

from fastlsprof._run.delivery import Delivery

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO

_STDOUT, _STDERR = 1, 2


class StreamDelivery(Delivery):
    """Keeps the streams as they are before the program runs. A bad path ends the command."""

    def __init__(self, path: str | None) -> None:
        self.stdout, self._stderr = sys.stdout, sys.stderr
        try:
            # Opening /dev/stdout anew would empty a file that it is redirected to.
            super().__init__(None if path == "/dev/stdout" else path)
        except ValueError as error:
            raise SystemExit(f"fastlsprof: {error}") from None
        if path is not None:
            self._name = repr(path)

    def show(self, content: str | bytes) -> None:
        if isinstance(content, str):
            _write_text(content, self.stdout, _STDOUT)
        else:
            _write_bytes(content, _STDOUT)

    def complain(self, message: str) -> None:
        try:
            _write_text(f"fastlsprof: {message}\n", self._stderr, _STDERR)
        except OSError:
            _discard_output(_STDERR)

    def _confirm(self) -> None:
        """Standard output is the program's."""

    def _fail(self, error: OSError) -> int:
        if self._path is None:
            _discard_output(_STDOUT)  # Or Python's last flush would fail as well.
        if error.errno == errno.EPIPE:
            return errno.EPIPE  # The reader has seen enough, as with `| head`.
        return super()._fail(error)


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
