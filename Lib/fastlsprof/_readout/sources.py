"""Recording a digest of each source file, so that a view shows only the text that really ran."""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from types import CodeType

from fastlsprof._model.columns import integers
from fastlsprof._model.data import CHANGED, GENERATED, ProfileData, SourceFile
from fastlsprof._model.lines import files_with_lines
from fastlsprof._model.origins import Folder, is_fileless, is_library
from fastlsprof._model.symbols import Symbol
from fastlsprof._model.tracks import Track, with_one_row_each
from fastlsprof._model.types import Any
from fastlsprof._os.process import program_start
from fastlsprof._os.source_files import digest_of, read_source
from fastlsprof._os.unpatched import os, time

from .bytecode import Compiled
from .loaded import CO_OPTIMIZED, LiveCode, module_for, place_of
from .program import working_folder

_SHARED_NAMES = ("<string>", "<stdin>")  # any number of texts go by each
_IMPORTED = time.time()

# For a function that has moved within its file: its symbol there, and the new number of each line.
Moves = dict[Symbol, tuple[Symbol, Mapping[int, int]]]


def with_sources(
    profile: ProfileData, since: float, codes: Iterable[object] | None = None
) -> ProfileData:
    """Add digests of the files with lines.

    *since* is the time.time() when recording began. *codes* is what ran, if the recorder kept it.
    """
    files: dict[str, list[Symbol]] = {
        file: [] for track in profile.tracks for file in sorted(files_with_lines(track))
    }
    for symbol in (symbol for track in profile.tracks for symbol in track.functions.symbol):
        files.get(symbol.file, []).append(symbol)
    for known in profile.info.sources:
        files.pop(known.file, None)
    check = _SourceCheck(since, codes, profile.info.folders)
    sources = [check.source(file, symbols) for file, symbols in files.items()]
    profile = profile.replace(sources=(*profile.info.sources, *filter(None, sources)))
    if not check.moves:
        return profile
    profile = profile.replace(_renumbered(track, check.moves) for track in profile.tracks)
    profile = profile.with_symbols({old: new for old, (new, _) in check.moves.items()})
    return profile.replace(map(with_one_row_each, profile.tracks))


def with_untouched_sources(profile: ProfileData, start: float) -> ProfileData:
    """Another process's code cannot be compared, so trust only files older than its *start*."""
    files = {file for track in profile.tracks for file in files_with_lines(track)}
    files = {file for file in files if file.endswith(".py")}
    sources = []
    for file in sorted(filter(os.path.isabs, files)):
        with suppress(OSError, ValueError):
            status = os.stat(file)
            if (touched := _touched(status)) < start:
                sources.append(SourceFile(file, _digest(file, touched, status.st_size)))
    if len(sources) < len(files):
        text = (
            "No source is shown for files that have changed since the process started, or that"
            " cannot be checked from here, such as those in a container."
        )
        profile = profile.noted("no-source", text)
    return profile.replace(sources=tuple(sources))


class _SourceCheck:
    """Finds the text of each file, and compares it with the code unless its dates vouch for it."""

    def __init__(
        self, since: float, codes: Iterable[object] | None, folders: Sequence[Folder]
    ) -> None:
        self._since, self._folders = since, folders
        self._has_codes = codes is not None
        self._codes: dict[str, list[CodeType]] = {}
        for code in codes or ():
            if type(code) is CodeType:
                self._codes.setdefault(code.co_filename, []).append(code)
        self._live = LiveCode()
        self.moves: Moves = {}

    def source(self, file: str, symbols: Sequence[Symbol]) -> SourceFile | None:
        found = [self._on_disk(path, file, symbols) for path in self._paths(file)]
        verified = (s for s in found if s and s.digest not in (CHANGED, GENERATED))
        if found:
            return next(verified, found[0])
        return remembered_source(file, symbols) or self._from_loader(file, symbols)

    def _paths(self, file: str) -> list[str]:
        """A relative name was meant in some working folder, which may not be the present one."""
        if os.path.isabs(file):
            return [file] * os.path.exists(file)
        if is_fileless(file):
            return []
        bases = [working_folder(), os.environ.get("PWD", "")]
        bases += (folder.path for folder in self._folders if not folder.library)
        paths = dict.fromkeys(os.path.join(base, file) for base in bases if base)
        return list(filter(os.path.isfile, paths))

    def _on_disk(self, path: str, file: str, symbols: Sequence[Symbol]) -> SourceFile | None:
        try:
            status = os.stat(path)
            touched = _touched(status)
            written = status.st_mtime if status.st_mtime <= touched else touched
            if self._since <= written <= time.time():
                return SourceFile(file, CHANGED)
            is_old = touched < _process_start()
            # Only an absolute name in .py is trusted. Any other may be a template's, or have been
            # meant in another working folder.
            if is_old and path == file and file.endswith(".py"):
                return SourceFile(file, _digest(file, touched, status.st_size))
            text = read_source(path)
        except OSError:
            return None
        digest = self._verdict(text, file, symbols, is_old=is_old)
        return SourceFile(file, digest, path=path * (path != file)) if digest else None

    def _from_loader(self, file: str, symbols: Sequence[Symbol]) -> SourceFile | None:
        """The text of a module in a zip file, or the like, which the profile has to hold."""
        is_listed = self._has_codes or not is_library(file, self._folders)
        if not (is_listed and (module := module_for(file))):
            return None
        try:
            text = module.namespace["__loader__"].get_source(module.namespace["__spec__"].name)
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        except Exception:  # The loader is the program's, and need not have any source.
            return None
        if digest := self._verdict(text, file, symbols, is_old=False):
            return SourceFile(file, digest, text * (digest not in (CHANGED, GENERATED)))
        return None

    def _verdict(self, text: str, file: str, symbols: Sequence[Symbol], *, is_old: bool) -> str:
        """The digest if *text* is what ran, CHANGED or GENERATED if not, and empty if unknown."""
        different = CHANGED if file.endswith(".py") else GENERATED
        if (compiled := _compiled(text, file)) is None:
            return different
        recorded = {(symbol.name, symbol.line) for symbol in symbols}
        ran = self._codes.get(file, [])
        if not (self._has_codes or is_old):
            ran = self._live.find(file, recorded)
        missing = recorded - set(map(place_of, ran))
        if not missing <= set(map(place_of, compiled.codes)):
            return different
        if altered := [code for code in ran if not compiled.is_source_of(code)]:
            if (moves := _reloaded(compiled, altered, symbols)) is None:
                return different
            self.moves |= moves
        if ("<module>", 1) in recorded:  # What only a module's body uses is freed when that ends.
            missing &= {place_of(code) for code in compiled.codes if _is_named_function(code)}
        return "" if missing and not is_old else digest_of(text)


def _is_named_function(code: CodeType) -> bool:
    return bool(code.co_flags & CO_OPTIMIZED) and code.co_name.isidentifier()


@lru_cache(maxsize=64)
def _compiled(text: str, file: str) -> Compiled | None:
    try:
        return Compiled(text, file)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _reloaded(compiled: Compiled, codes: list[CodeType], symbols: Sequence[Symbol]) -> Moves | None:
    """Where IPython's autoreload accounts for all of *codes*, their places in the file."""
    if "IPython.extensions.autoreload" not in sys.modules:
        return None
    moves: Moves = {}
    for code in codes:
        if (match := compiled.reloaded_as(code)) is None:
            return None
        name, line = place_of(match[0])
        for symbol in (s for s in symbols if (s.name, s.line) == place_of(code)):
            moves[symbol] = symbol._replace(name=name, line=line), match[1]
    return moves


def _renumbered(track: Track, moves: Moves) -> Track:
    symbols = enumerate(track.functions.symbol)
    lines = {row: moves[symbol][1] for row, symbol in symbols if symbol in moves}
    tables: dict[str, Any] = {}
    for name in "hits", "line_calls", "lines":
        if (table := getattr(track, name)) is not None:
            numbers = (lines.get(f, {}).get(n, n) for f, n in table.rows("function", "line"))
            tables[name] = table.replace(line=integers(numbers)).combined()
    return track._replace(**tables)


def _touched(status: os.stat_result) -> float:
    """When a file last changed. A date in the future was set by hand or by another clock."""
    now = time.time()
    return max((t for t in (status.st_mtime, status.st_ctime) if t <= now), default=math.inf)


@cache
def _process_start() -> float:
    """Of the interpreter, which may be in a parent. Only Linux tells."""
    try:
        return min(program_start("self"), _IMPORTED) if sys.platform == "linux" else _IMPORTED
    except OSError:
        return _IMPORTED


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
