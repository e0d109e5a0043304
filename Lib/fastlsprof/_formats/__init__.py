"""Files: which format a name asks for, and which module writes it."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fastlsprof._model.data import ProfileData
    from fastlsprof._model.layers.schema import SchemaLike
    from fastlsprof._os.files import AnyPath

# For each, a module that has encode(profile) -> bytes, and the suffixes that ask for it.
_FORMATS = {
    "pstats": ("fastlsprof._formats.native", ()),
    "html": ("fastlsprof._reports.html", (".html", ".htm")),
    "speedscope": ("fastlsprof._formats.speedscope", (".speedscope.json",)),
    "collapsed": ("fastlsprof._formats.collapsed", (".folded",)),
    "pprof": ("fastlsprof._formats.pprof", (".pb.gz",)),
    "trace": ("fastlsprof._formats.trace", (".trace.json",)),
}
FORMATS = tuple(_FORMATS)
DATA_FORMATS = "json", "csv", "markdown"  # the table of functions, which no suffix asks for


def format_for(path: AnyPath) -> str:
    """Return the format that the suffix of a file's name asks for."""
    name = os.fsdecode(path).lower()
    return next((key for key in FORMATS if name.endswith(_FORMATS[key][1])), "pstats")


def needs_tree(format: str) -> bool:
    """Whether a run that ends in this format should record the call tree."""
    return format not in ("pstats", "trace", *DATA_FORMATS)


def encode(profile: ProfileData, format: str, schema: SchemaLike = None) -> bytes:
    if format not in (every := FORMATS + DATA_FORMATS):
        raise ValueError(f"unknown format {format!r}: choose from {', '.join(every)}")
    if schema is not None and format != "html":
        raise ValueError(
            f"a schema is for the HTML page, and the {format} format has no use for it"
        )
    if format in DATA_FORMATS:
        from fastlsprof._reports.data import Listing

        return Listing(profile).encode(format)
    writer = __import__(_FORMATS[format][0], fromlist=["encode"])
    data: bytes = writer.encode(profile) if schema is None else writer.encode(profile, schema)
    return data
