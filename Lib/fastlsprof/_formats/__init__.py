"""Files: which format a name asks for, and which module writes it."""

from __future__ import annotations

import os
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from .._files import AnyPath, write_atomically
from .loading import load as load

if TYPE_CHECKING:
    from .._layers import SchemaLike
    from .._recording import Recording


class _Format(NamedTuple):
    writer: str  # a module that has encode(recording) -> bytes
    suffixes: tuple[str, ...]
    needs_tree: bool


_FORMATS = {
    "pstats": _Format(".native", (), False),
    "html": _Format(".._html", (".html", ".htm"), True),
    "speedscope": _Format(".speedscope", (".speedscope.json",), True),
    "collapsed": _Format(".collapsed", (".folded",), True),
    "pprof": _Format(".pprof", (".pb.gz",), True),
}
FORMATS = tuple(_FORMATS)


def _named(format: str) -> _Format:
    if format not in FORMATS:
        raise ValueError(f"unknown format {format!r}: choose from {', '.join(FORMATS)}")
    return _FORMATS[format]


def format_for(path: AnyPath) -> str:
    """Return the format that the suffix of a file's name asks for."""
    name = os.fsdecode(path).lower()
    return next((key for key in FORMATS if name.endswith(_FORMATS[key].suffixes)), "pstats")


def needs_tree(format: str) -> bool:
    """Whether a run that ends in this format should record the call tree."""
    return _named(format).needs_tree


def encode(recording: Recording, format: str, schema: SchemaLike = None) -> bytes:
    writer = import_module(_named(format).writer, __name__)
    if schema is not None and format != "html":
        raise ValueError(
            f"a schema is for the HTML page, and the {format} format has no use for it"
        )
    data: bytes = writer.encode(recording) if schema is None else writer.encode(recording, schema)
    return data


def save(
    recording: Recording, path: AnyPath, format: str | None = None, schema: SchemaLike = None
) -> None:
    write_atomically(
        path, encode(recording, format_for(path) if format is None else format, schema)
    )
