"""What a terminal can show: its width, its colours, and how many columns a text takes."""

import unicodedata
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from fastlsprof._core import garbles_escapes

from .unpatched import os

PLAIN, BOLD, DIM, RED, GREEN, YELLOW = "", "1", "2", "31", "32", "33"

NARROWEST = 40
PROSE_WIDTH = 100

_ASCII = str.maketrans("µ…⋮↻←→├└│", "u~:@<>+`|")


class Style(NamedTuple):
    width: int | None
    color: bool

    def paint(self, text: str, tint: str) -> str:
        return f"\x1b[{tint}m{text}\x1b[0m" if self.color and tint and text else text

    def prose(self, text: str, tint: str = PLAIN) -> Iterator[str]:
        for line in wrap(text, self.width or PROSE_WIDTH):
            yield self.paint(line, tint)


UNSTYLED, UNWRAPPED = Style(None, False), Style(2**31, False)


def terminal_style(stream: TextIO) -> tuple[int | None, bool]:
    """The width and colour for text written to a stream. A file or a pipe has no width."""
    can_color, width = False, 0
    try:
        if stream.isatty():
            can_color, width = True, 80
            can_color = not garbles_escapes(stream.fileno())
            width = os.get_terminal_size(stream.fileno()).columns or width
    except (AttributeError, OSError, ValueError):  # closed, or only like a file
        pass
    columns = os.environ.get("COLUMNS", "")
    if columns.isdecimal() and len(columns) < 10:
        width = int(columns) or width
    color = can_color and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return max(width, NARROWEST) if width else None, color


def encodable(text: str, stream: TextIO) -> str:
    """A view as a stream can take it: if need be, with ASCII for our signs, and with escapes."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return text.translate(_ASCII).encode(encoding, "backslashreplace").decode(encoding)
    return text


def width_of(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_character_width, text))


def _character_width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def _start(text: str, width: int) -> str:
    for index, character in enumerate(text):
        width -= _character_width(character)
        if width < 0:
            return text[:index]
    return text


def keep_end(text: str, width: int) -> str:
    """Cut from the left: the end of a qualified name or of a path says the most."""
    if width_of(text) <= width:
        return text
    if text.isascii():
        return "…" + text[len(text) - width + 1 :]
    return "…" + _start(text[::-1], width - 1)[::-1]


def wrap(text: str, width: int) -> Iterator[str]:
    line = ""
    for word in text.split(" "):
        if line and width_of(line) + 1 + width_of(word) > width:
            yield line
            line = ""
        while not line and (start := _start(word, max(width, 2))) != word:
            yield start
            word = word[len(start) :]
        line = f"{line} {word}" if line else word
    yield line
