"""Recording a digest of each source file, so that a view shows only the text that really ran."""

import gc
import os
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from types import CodeType, FrameType, FunctionType

from fastlsprof._core import thread_frames
from fastlsprof._model.data import CHANGED, ProfileData, SourceFile
from fastlsprof._model.lines import files_with_lines
from fastlsprof._model.symbols import Symbol
from fastlsprof._os.process import program_start
from fastlsprof._os.source_files import digest_of, read_source

_SHARED_NAMES = ("<string>", "<stdin>")  # any number of texts go by each
_IMPORTED = time.time()


def with_sources(profile: ProfileData, since: float) -> ProfileData:
    """Add digests of the files with lines. *since* is the time.time() when recording began."""
    files: dict[str, list[Symbol]] = {
        file: [] for track in profile.tracks for file in sorted(files_with_lines(track))
    }
    for symbol in (symbol for track in profile.tracks for symbol in track.functions.symbol):
        files.get(symbol.file, []).append(symbol)
    for known in profile.info.sources:
        files.pop(known.file, None)
    process = _Process()
    sources = (_source(file, symbols, since, process) for file, symbols in files.items())
    return profile.replace(sources=(*profile.info.sources, *filter(None, sources)))


def with_untouched_sources(profile: ProfileData, start: float) -> ProfileData:
    """Another process's code cannot be compared, so trust only files older than its *start*."""
    files = {file for track in profile.tracks for file in files_with_lines(track)}
    files = {file for file in files if file.endswith(".py")}
    sources = []
    for file in sorted(filter(os.path.isabs, files)):
        with suppress(OSError, ValueError):
            status = os.stat(file)
            if (touched := max(status.st_mtime, status.st_ctime)) < start:
                sources.append(SourceFile(file, _digest(file, touched, status.st_size)))
    if len(sources) < len(files):
        text = (
            "No source is shown for files that have changed since the process started, or that"
            " cannot be checked from here, such as those in a container."
        )
        profile = profile.noted("no-source", text)
    return profile.replace(sources=tuple(sources))


def _source(
    file: str, symbols: Sequence[Symbol], since: float, process: "_Process"
) -> SourceFile | None:
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return remembered_source(file, symbols)
    if status.st_mtime >= since:
        return SourceFile(file, CHANGED)
    touched = max(status.st_mtime, status.st_ctime)
    try:
        # Any other name may be a template's, or have been meant in another working folder.
        if touched < process.start and os.path.isabs(file) and file.endswith(".py"):
            return SourceFile(file, _digest(file, touched, status.st_size))
        text = read_source(file)
        with warnings.catch_warnings(action="ignore"):
            compiled = set(_nested(compile(text, file, "exec", dont_inherit=True)))
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    recorded = {(symbol.name, symbol.line) for symbol in symbols}
    ran = (c for c in process.codes.get(file, ()) if (c.co_qualname, c.co_firstlineno) in recorded)
    defined = {(code.co_qualname, code.co_firstlineno) for code in compiled}
    same = recorded <= defined and compiled.issuperset(ran)
    return SourceFile(file, digest_of(text) if same else CHANGED)


@lru_cache(maxsize=4096)
def _digest(file: str, *_version: float) -> str:
    return digest_of(read_source(file))


def remembered_source(file: str, symbols: Sequence[Symbol], text: str = "") -> SourceFile | None:
    """For code without a file. Give its *text* where that is known."""
    text = text or _remembered_text(file, symbols)
    return SourceFile(file, digest_of(text), text) if text else None


def _remembered_text(file: str, symbols: Sequence[Symbol]) -> str:
    """What a shell or a notebook left with linecache, for the sake of tracebacks."""
    linecache = sys.modules.get("linecache")
    if file in _SHARED_NAMES:
        return ""
    key = file, symbols[0].name, symbols[0].line
    entry = getattr(linecache, "cache", {}).get(file)
    if cell := getattr(linecache, "_ipython_cache", {}).get(file):  # IPython 7 gives it a time
        entry = cell[0], None, *cell[2:]
    match entry or getattr(linecache, "_interactive_cache", {}).get(key):
        case (_, None, lines, _):  # with a time instead of None, it is of a file that is gone
            text = "\n".join(line.rstrip("\r\n") for line in lines)
        case None if file.startswith("<doctest ") and linecache:
            text = "".join(linecache.getlines(file))
        case _:
            return ""
    # Shells also break lines at form feeds and the like, which Python does not count.
    lines = text.split("\n")
    starts = (lines[s.line - 1 : s.line] for s in symbols if not s.plain_name.startswith("<"))
    heads = ("def", "async", "class", "@")
    return text if all("".join(start).lstrip().startswith(heads) for start in starts) else ""


def _nested(code: CodeType) -> Iterator[CodeType]:
    codes = [code]
    for each in codes:
        codes += (constant for constant in each.co_consts if type(constant) is CodeType)
        yield each


class _Process:
    """A file that changed during the life of the process may have been imported before that."""

    @cached_property
    def start(self) -> float:
        """Of the interpreter, which may be in a parent. Only Linux tells."""
        try:
            return min(program_start("self"), _IMPORTED) if sys.platform == "linux" else _IMPORTED
        except OSError:
            return _IMPORTED

    @cached_property
    def codes(self) -> dict[str, list[CodeType]]:
        """All code that can still run, by its file."""
        outer = [each.__code__ for each in gc.get_objects() if type(each) is FunctionType]
        frame: FrameType | None
        for frame in thread_frames():
            while frame is not None:
                outer.append(frame.f_code)
                frame = frame.f_back
        codes: dict[str, list[CodeType]] = {}
        for code in outer:
            codes.setdefault(code.co_filename, []).extend(_nested(code))
        return codes
