"""load(): from any number of files to one Recording."""

import io
import os
import warnings
from collections.abc import Callable
from typing import IO, Any, cast

from .._files import AnyPath
from .._recording import Recording, merge
from .._tables import Info
from . import native, systrace, text, tscprof, unmarshal
from .checks import BadFile, require, sum_of_counts

# Modules with recognises(head: str) -> bool and read(numbered lines) -> Recording.
TEXT_READERS: list[Any] = [tscprof, systrace]

MAX_FILE = 2**30
_CHUNK = 2**20
_OTHER_FILES = {
    b"\x1f\x8b": "it is compressed with gzip: unpack a pstats file first; pprof files do not load",
    b"<": "it is a page, not a profile: save one as a pstats file to load it later",
    b'{"': "it is JSON, not a profile: save one as a pstats file to load it later",
}


def load(
    *paths: AnyPath, symbols: AnyPath | None = None, tick_rate: float | None = None
) -> Recording:
    """Read files of fastlsprof, cProfile, profile, pstats, tscprof or systrace, and add them up.

    For tscprof dumps, *symbols* is the executable and *tick_rate* the ticks in a second.
    ValueError names a file whose content cannot be read, and says why.
    """
    if not paths:
        raise TypeError("load() needs at least one path")
    if tick_rate is not None:
        tscprof.check_rate(tick_rate)
    names = None if symbols is None else tscprof.symbols_of(os.fsdecode(symbols))
    unused = symbols is not None or tick_rate is not None

    def read_text(reader: Any, lines: tscprof.Lines) -> Recording:
        nonlocal unused
        if reader is not tscprof:
            return cast(Recording, reader.read(lines))
        unused = False
        return tscprof.read(lines, names, tick_rate)

    recordings: list[Recording] = []
    counts = merged_rows = waiting_rows = 0
    for path in paths:
        name = os.fsdecode(path)
        try:
            recording, damage = _read(name, read_text)
            if recordings:
                _check_alike(recording._info, recordings[0]._info, os.fsdecode(paths[0]))
            counts += sum_of_counts(recording._parts)
            require(counts < 2**63, "its counts are too large to add up")
        except BadFile as error:
            raise ValueError(f"cannot load {name!r}: {error}") from None
        if damage:
            note = (
                f"The trailer of {name!r} is damaged ({damage}), so only its pstats part was read:"
                " no call tree, threads or qualified names."
            )
            warnings.warn(note, RuntimeWarning, stacklevel=2)
            info = recording._info._replace(notes=(*recording._info.notes, note))
            recording = Recording(recording._parts, info)
        recordings.append(recording)
        # Waiting until the new files weigh as much as the sum keeps the work linear, and the
        # memory a small multiple of the result's.
        waiting_rows += _rows(recording)
        if len(recordings) > 1 and waiting_rows >= merged_rows:
            recordings = [merge(recordings)]
            merged_rows, waiting_rows = _rows(recordings[0]), 0
    if unused:
        raise ValueError("symbols and a tick rate are for tscprof dumps, and no file given is one")
    return merge(recordings) if len(recordings) > 1 else recordings[0]


def _check_alike(info: Info, first: Info, first_name: str) -> None:
    kinds = ("exact", "sampled") if first.interval else ("sampled", "exact")
    require(
        bool(info.interval) == bool(first.interval),
        f"it is {kinds[0]} and {first_name!r} is {kinds[1]},"
        " and samples cannot be added to exact counts",
    )
    require(
        info.unit == first.unit,
        f"it is in {info.unit} and {first_name!r} is in {first.unit}: give the dump's tick rate",
    )


def _rows(recording: Recording) -> int:
    tables = (t for part in recording._parts for t in part[1:] if t)
    return len(recording._info.notes) + sum(1 + len(table[0]) for table in tables)


def _read(
    name: str, read_text: Callable[[Any, tscprof.Lines], Recording]
) -> tuple[Recording, str | None]:
    """Never seeks, so that a pipe will do. A foreign file is refused on its first bytes."""
    with open(name, "rb") as file:
        start = file.read(text.HEAD)
        require(start, "it is empty")
        if unmarshal.starts_a_dict(start[:2]):
            return native.decode(_content(file, start))
        head = text.head_of(start)
        for reader in TEXT_READERS:
            if reader.recognises(head):
                return read_text(reader, text.numbered_lines(file, start)), None
    causes = (cause for sign, cause in _OTHER_FILES.items() if start.startswith(sign))
    raise BadFile(next(causes, "it is not a profile in the pstats format, nor tscprof or systrace"))


def _content(file: IO[bytes], start: bytes) -> bytes:
    too_large = f"it is larger than the limit of {MAX_FILE >> 20:,} MiB"
    require(os.fstat(file.fileno()).st_size <= MAX_FILE, too_large)
    content, chunk = io.BytesIO(), start
    while chunk:
        content.write(chunk)
        require(content.tell() <= MAX_FILE, too_large)
        chunk = file.read(_CHUNK)
    return content.getvalue()
