"""The one place that makes the names of functions and files fit to show."""

import os
import re
from collections import Counter
from collections.abc import Iterable

from fastlsprof._model.symbols import BUILTIN_FILE, DUMP_FILE, SCOPE_FILE, Symbol

_METHOD = re.compile(r"<(?:method|slot wrapper) '([^']+)' of '([^']+)' objects>")
_CLASS_METHOD = re.compile(r"<built-in method (\S+) of (\S+) object at 0x[0-9a-fA-F]+>")
_FUNCTION = re.compile(r"<built-in (?:method|function) (?:builtins\.)?(\S+)>|<(\w+\.[\w.]+)>")

_SEPARATOR = re.compile(r"[/\\]")
_LIBRARY_FOLDER = re.compile(
    r"[/\\](?:(?:site|dist)-packages|lib(?:64)?[/\\]python3\.\d+t?|python3\d+t?\.zip"
    r"|python ?3[\d.]*(?:-\w+)?[/\\]lib)[/\\]",
    re.IGNORECASE,
)
_STANDARD_LIBRARY = os.path.dirname(getattr(os, "__file__", ""))


def clean(text: str) -> str:
    """Turn lone surrogates, and control, bidi and other unprintable characters, into escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def display_name(symbol: Symbol) -> str:
    """A function's name, cleaned. Builtins read as in source: len, list.append, math.sqrt."""
    name = symbol.name
    if symbol.file == BUILTIN_FILE:
        if match := _METHOD.fullmatch(name) or _CLASS_METHOD.fullmatch(name):
            name = f"{match[2]}.{match[1]}"
        elif match := _FUNCTION.fullmatch(name):
            name = match[1] or match[2]
    return clean(name)


def short_name(symbol: Symbol) -> str:
    """A display name without the scopes that nobody wrote, for where room is scarce."""
    return display_name(symbol).replace(".<locals>.", ".").removeprefix("__create_fn__.")


def has_source(symbol: Symbol) -> bool:
    """Whether its file and line mean anything."""
    return symbol.file not in (BUILTIN_FILE, SCOPE_FILE, DUMP_FILE)


def region_tag(symbol: Symbol) -> str:
    """What stands in for the place of a marked region, such as [orm / query]."""
    bucket = " / ".join(filter(None, [symbol.layer, symbol.phase]))
    words = bucket, "subtract" if symbol.subtract else ""
    return clean(f"[{', '.join(filter(None, words))}]") if any(words) else ""


def path_parts(file: str) -> list[str]:
    """The folders and the name of a file from any system. A name like <string> is one part."""
    return [file] if file.startswith("<") and file.endswith(">") else _SEPARATOR.split(file)


def short_paths(files: Iterable[str]) -> dict[str, str]:
    """Map each file to the shortest end of its path that no other one has, cleaned.

    A package's __init__.py, and a module of a library's package, keep at least their folder.
    """
    pending = {file: path_parts(file) for file in files}
    short = dict.fromkeys(pending, "")
    length = 0
    while pending:
        length += 1
        ends = {file: "/".join(parts[-length:]) for file, parts in pending.items()}
        sharing = Counter(ends.values())
        for file, end in ends.items():
            if length >= len(pending[file]):
                short[file] = clean(file)
            elif sharing[end] == 1 and (length > 1 or not _needs_folder(file, end)):
                short[file] = clean(end)
            else:
                continue
            del pending[file]
    return short


def _needs_folder(file: str, name: str) -> bool:
    if name in ("__init__.py", "__main__.py"):
        return True
    within = library_path(file)
    return within is not None and within != name


def is_library(file: str) -> bool:
    """Whether a file is frozen, or in the standard library or site-packages of any machine."""
    return file.startswith("<frozen ") or library_path(file) is not None


def library_path(file: str) -> str | None:
    """The part of a path below the folder that libraries are installed in."""
    *folders, rest = _LIBRARY_FOLDER.split(file)
    if _STANDARD_LIBRARY and not folders and file.startswith(_STANDARD_LIBRARY + os.sep):
        return file[len(_STANDARD_LIBRARY) + 1 :]
    return re.sub(r"^(?:site|dist)-packages[/\\]", "", rest) if folders else None
