"""The one place that makes the names of functions and files fit to show."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from .origins import Folder, import_path, module_of
from .symbols import BUILTIN_FILE, DUMP_FILE, SCOPE_FILE, Symbol, is_module

_METHOD = re.compile(r"<(?:method|slot wrapper) '([^']+)' of '([^']+)' objects>")
_CLASS_METHOD = re.compile(r"<built-in method (\S+) of (\S+) object at 0x[0-9a-fA-F]+>")
_FUNCTION = re.compile(r"<built-in (?:method|function) (?:builtins\.)?(\S+)>|<(\w+\.[\w.]+)>")

_IN_EVERY_PACKAGE = "__init__", "__main__"
_SEPARATOR = re.compile(r"[/\\]")


def clean(text: str) -> str:
    """Turn lone surrogates, and control, bidi and other unprintable characters, into escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def display_name(symbol: Symbol, folders: Sequence[Folder] = ()) -> str:
    """A function's name, cleaned. Builtins read as in source: len, list.append, math.sqrt.

    The body of a module says which: <module json.decoder>.
    """
    name = symbol.name
    if symbol.file == BUILTIN_FILE:
        if match := _METHOD.fullmatch(name) or _CLASS_METHOD.fullmatch(name):
            name = f"{match[2]}.{match[1]}"
        elif match := _FUNCTION.fullmatch(name):
            name = match[1] or match[2]
    elif name == "<module>" and (module := module_name(symbol, folders)):
        name = f"<module {module}>"
    return clean(name)


def module_name(symbol: Symbol, folders: Sequence[Folder]) -> str:
    """The module that a symbol is the body of. Outside all folders, its file's name has to do."""
    if not (is_module(symbol) and has_source(symbol)):
        return ""
    if module := module_of(symbol.file, folders):
        return module
    *above, name = path_parts(symbol.file.removesuffix(".py"))
    if name in _IN_EVERY_PACKAGE and above and above[-1].isidentifier():
        return f"{above[-1]}.{name}".removesuffix(".__init__")
    return "" if name.isdecimal() else name  # a notebook's cell has a number for a file name


def short_name(symbol: Symbol, folders: Sequence[Folder]) -> str:
    """A display name without the scopes that nobody wrote, for where room is scarce."""
    return display_name(symbol, folders).replace(".<locals>.", ".").removeprefix("__create_fn__.")


def has_source(symbol: Symbol) -> bool:
    """Whether its file and line mean anything."""
    return symbol.file not in (BUILTIN_FILE, SCOPE_FILE, DUMP_FILE)


def scope_tag(symbol: Symbol) -> str:
    """What stands in for the place of a scope, such as [orm / query]."""
    bucket = " / ".join(filter(None, [symbol.layer, symbol.phase]))
    words = bucket, "subtract" if symbol.subtract else ""
    return clean(f"[{', '.join(filter(None, words))}]") if any(words) else ""


def path_parts(file: str) -> list[str]:
    """The folders and the name of a file from any system. A name like <string> is one part."""
    return [file] if file.startswith("<") and file.endswith(">") else _SEPARATOR.split(file)


def short_paths(files: Iterable[str], folders: Sequence[Folder] = ()) -> dict[str, str]:
    """Map each file to the shortest end of its path that no other one has, cleaned.

    A file in a package keeps at least its path from the outermost one: zmq/sugar/socket.py.
    """
    pending = {file: path_parts(file) for file in files}
    least = {file: _least_parts(file, folders) for file in pending}
    short = dict.fromkeys(pending, "")
    length = 0
    while pending:
        length += 1
        ends = {file: "/".join(parts[-length:]) for file, parts in pending.items()}
        sharing = Counter(ends.values())
        for file, end in ends.items():
            if length >= len(pending[file]):
                short[file] = clean(file)
            elif sharing[end] == 1 and length >= least[file]:
                short[file] = clean(end)
            else:
                continue
            del pending[file]
    return short


def _least_parts(file: str, folders: Sequence[Folder]) -> int:
    common = path_parts(file)[-1].removesuffix(".py") in _IN_EVERY_PACKAGE
    return max(import_path(file, folders).count("/") + 1, 2 if common else 1)
