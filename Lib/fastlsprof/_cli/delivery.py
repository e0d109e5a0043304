"""Handing the result to the user, whatever state the program has left the process in."""

from __future__ import annotations

import errno
import io
import os
import sys

from fastlsprof._cli.imports import PrivateImports
from fastlsprof._files import check_writable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO

    from fastlsprof import Profile
    from fastlsprof._cli.arguments import Options

_STDOUT, _STDERR = 1, 2


class Delivery:
    """Made before the run, so that a bad destination is refused before any time is spent."""

    def __init__(self, recorder: Profile, options: Options) -> None:
        self._recorder = recorder
        self._options = options
        self._stdout, self._stderr = sys.stdout, sys.stderr
        self._path: str | None = None
        if options.outfile is None:
            # Later, the program's own modules may shadow those of pstats, or a signal may have
            # stopped it halfway through importing one.
            with PrivateImports():
                import pstats
            self._pstats = pstats
            return
        try:
            check_writable(options.outfile)
        except OSError as error:
            raise SystemExit(self._describe(error)) from None
        self._path = options.outfile
        if not os.path.isabs(self._path):  # The program may change directory.
            self._path = os.path.join(os.getcwd(), self._path)

    def deliver(self) -> int:
        """Write the file or print the report. Return 0, or the exit status for a failure."""
        _flush(sys.stdout)  # What the program printed comes first.
        try:
            if self._path is None:
                _write(self._render(), self._stdout, _STDOUT)
            else:
                self._recorder.dump_stats(self._path)
        except OSError as error:
            if self._path is None:
                _discard_output(_STDOUT)  # Or Python's last flush would fail as well.
            if error.errno == errno.EPIPE:
                return errno.EPIPE  # The reader has seen enough, as with `| head`.
            try:
                _write(self._describe(error) + "\n", self._stderr, _STDERR)
            except OSError:
                _discard_output(_STDERR)
            return 1
        return 0

    def _describe(self, error: OSError) -> str:
        what = "the report" if self._options.outfile is None else repr(self._options.outfile)
        return f"fastlsprof: cannot write {what}: {error.strerror}"

    def _render(self) -> str:
        report = io.StringIO()
        their_stdout, their_pstats = sys.stdout, sys.modules.get("pstats")
        sys.stdout, sys.modules["pstats"] = report, self._pstats
        try:
            self._recorder.print_stats(self._options.sort)
        finally:
            sys.stdout = their_stdout
            if their_pstats is None:
                del sys.modules["pstats"]
            else:
                sys.modules["pstats"] = their_pstats
        return report.getvalue()


def _flush(stream: TextIO) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        stream.flush()
    except Exception:
        pass  # The program may have put anything there.


def _write(text: str, stream: TextIO | None, descriptor: int) -> None:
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
    with open(descriptor, "wb", closefd=False) as raw:
        raw.write(data)


def _discard_output(descriptor: int) -> None:
    null = os.open(os.devnull, os.O_WRONLY)
    if null != descriptor:
        os.dup2(null, descriptor)
        os.close(null)
