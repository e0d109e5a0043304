"""Reading source files as Python does, and telling whether two are the same."""

import hashlib
import io
import stat
import tokenize

from .unpatched import open, os

LARGEST = 16_000_000  # bytes


def read_source(path: str) -> str:
    """The text, with "\\n" for every line ending. Raises OSError for what is no source file."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > LARGEST:
            raise OSError("not a file of source code")
        with open(path, "rb") as file:
            content = file.read(status.st_size)  # a file of the kernel's has no size, and may block
        lines = iter(content.splitlines(keepends=True))
        encoding, _ = tokenize.detect_encoding(lines.__next__)
        return io.TextIOWrapper(io.BytesIO(content), encoding).read()
    except (ValueError, SyntaxError, LookupError) as error:
        raise OSError(str(error)) from None


def digest_of(text: str) -> str:
    return hashlib.sha256(text.rstrip("\n").encode("utf-8", "surrogatepass")).hexdigest()[:32]
