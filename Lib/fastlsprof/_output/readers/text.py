"""From the bytes of a text file to its lines, for every reader of text."""

import codecs
import io
from collections.abc import Iterator
from typing import IO, Any

from fastlsprof._output.native.checks import BadFile

MAX_TEXT = 4 * 2**30  # characters in a file
MAX_LINE = 2**16  # characters in a line
HEAD = 2**16  # the bytes by which a format is recognised


def bad_line(number: int, problem: str) -> BadFile:
    return BadFile(f"line {number}: {problem}")


def quoted(text: str) -> str:
    """The start of a piece of a file, for a message."""
    return repr(text if len(text) <= 60 else text[:60] + "...")


def head_of(start: bytes) -> str:
    """The first bytes of a file as text. Its last line may be cut short."""
    return _decoded(io.BytesIO(start), start).read()


def check_length(number: int, line: str) -> None:
    if len(line) > MAX_LINE:
        raise bad_line(number, f"it is longer than the limit of {MAX_LINE:,} characters")


def numbered_lines(
    stream: IO[bytes], start: bytes, *, in_pieces: bool = False
) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, without its ending, and with its number from 1.

    *start* is what has already been read of the stream. The text is UTF-8 unless a byte order mark
    says otherwise, and a byte that fits no character becomes an escape such as \\xff.
    With *in_pieces*, a line that is too long is no error, but comes in parts of the same number.
    """
    text = _decoded(io.BufferedReader(_Resumed(start, stream)), start)
    number, size, ended = 0, 0, True
    while line := text.readline(MAX_LINE + 1):
        number += ended
        ended = line[-1] == "\n"
        size += len(line)
        if size > MAX_TEXT:
            raise BadFile(f"it is larger than the limit of {MAX_TEXT >> 20:,} MiB")
        line = line.removesuffix("\n")
        if not in_pieces:
            check_length(number, line)
        line = line.removeprefix("\ufeff")  # on any line, as files get joined
        if line and not line.isspace():
            yield number, line


def _decoded(stream: IO[bytes], start: bytes) -> IO[str]:
    marks = {codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
    return io.TextIOWrapper(stream, marks.get(start[:2], "utf-8-sig"), "backslashreplace")


class _Resumed(io.RawIOBase):
    """A stream with its start put back. A pipe cannot seek."""

    def __init__(self, start: bytes, rest: IO[bytes]) -> None:
        self._start, self._rest = io.BytesIO(start), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._start.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
