"""The rule for own code: which files a selection includes, and which belong to libraries."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

# Bound now, as a recorder asks in the middle of a program, which may have put mocks in their place.
from os.path import abspath, dirname, expanduser, isabs, isdir, realpath, splitext
from posixpath import normpath

from .data import PACKAGE, UNMATCHED, Folder, Note
from .symbols import COMMAND_FILE, is_fileless

# Names in angle brackets for code that a person typed.
_TYPED = ("<stdin", "<python-input-", "<ipython-input-", "<console>", "<timed ", "<doctest ")
_FROZEN = "<frozen "
_USUAL_LIBRARY_FOLDER = (
    r"(?i).*/(?:(?:site|dist)-packages|lib(?:64)?/python3\.\d+t?|python3\d+t?\.zip"
    r"|python ?3[\d.]*(?:-\w+)?/lib)(?=/)"
)
_NONE_OF_MINE = (
    "None of your own code ran, only the standard library and installed packages."
    " To choose one of those, name it with --only or only=."
)
OUR_PACKAGE = Folder(dirname(dirname(abspath(__file__))), PACKAGE)
STANDARD_LIBRARY = dirname(getattr(os, "__file__", ""))


class Mine:
    """All code outside the standard library and installed packages."""

    def __repr__(self) -> str:
        return "fastlsprof.MINE"

    def __reduce__(self) -> str:
        return "MINE"


MINE = Mine()

TYPE_CHECKING = False
if TYPE_CHECKING:
    Choice = Mine | str | os.PathLike[str]
    What = Choice | Iterable[Choice]


class Selection:
    """The code that someone chose, by MINE, by the names of packages and modules, and by paths."""

    def __init__(self, what: What, folders: Sequence[Folder]) -> None:
        self.folders = folders
        self._mine = False
        self._names: list[str] = []
        self._paths: dict[str, set[str]] = {}
        self._unmatched: dict[str, None] = {}
        self._known: dict[tuple[str, str | None], bool] = {}
        several = isinstance(what, Iterable) and not isinstance(what, (str, bytes))
        for choice in what if several else [what]:  # type: ignore[union-attr]
            self._add(choice)
        if not (self._mine or self._unmatched):
            raise ValueError("only needs at least one of MINE, a module's name or a path")

    def _add(self, choice: object) -> None:
        if choice is MINE:
            self._mine = True
            return
        text = os.fspath(choice) if isinstance(choice, os.PathLike) else choice
        if not isinstance(text, str):
            raise TypeError(f"only takes MINE, names of modules and paths, not {choice!r}")
        if not text or "\0" in text:
            raise ValueError(f"{text!r} is neither the name of a module nor a path")
        if isinstance(choice, str) and is_module_name(text):
            self._names.append(text)
        else:
            self._paths[text] = _spellings(expanduser(text))
        self._unmatched[text] = None

    def includes(self, file: str, module: str | None = None) -> bool:
        """*module* is the `__name__` of the code's globals, where that is known.

        For a file that `is_generated`, this holds only for its `<module>` when nothing called it.
        """
        if (file, module) not in self._known:
            matches = self._names_of(file, module) + self._paths_of(file)
            for match in matches:
                self._unmatched.pop(match, None)
            mine = self._mine and not is_library(file, self.folders)
            self._known[file, module] = mine or bool(matches)
        return self._known[file, module]

    def _names_of(self, file: str, module: str | None) -> list[str]:
        if not self._names:
            return []
        derived = module_of(file, self.folders)
        modules = f"{module or ''}.", f"{derived or ''}."
        # Outside every known folder, as with an import hook, a package may begin anywhere.
        anywhere = derived is None and not is_library(file, self.folders)
        path = f"/{_normal(file).removesuffix('.py')}/" if anywhere else ""
        return [
            name
            for name in self._names
            if any(m.startswith(f"{name}.") for m in modules)
            or f"/{name.replace('.', '/')}/" in path
        ]

    def _paths_of(self, file: str) -> list[str]:
        if not self._paths or is_fileless(file):
            return []
        files = [f"{spelling}/" for spelling in _spellings(file)]
        return [
            text
            for text, paths in self._paths.items()
            if any(_is_below(file, path) for file in files for path in paths)
        ]

    def notes(self) -> tuple[Note, ...]:
        """On each name or path that no file has matched so far, and on MINE if nothing has."""
        texts = [_NONE_OF_MINE] if self._mine and {*self._known.values()} == {False} else []
        for text in list(self._unmatched):
            if text not in self._names:
                texts.append(f"No code that ran is in the file or folder {text!r}.")
                continue
            texts.append(f"No code that ran is in a package or module named {text!r}.")
            if isdir(text):
                texts.append(f"For the folder of that name, write {'./' + text!r}.")
        return tuple(Note(UNMATCHED, text) for text in texts)


def is_module_name(text: str) -> bool:
    """Any other text is taken for a path."""
    parts = text.split(".")
    return not text.endswith(".py") and all(part and f"_{part}".isidentifier() for part in parts)


def is_generated(file: str) -> bool:
    """Whether a program wrote the code, as for a dataclass. It is on the side of its caller."""
    written = _FROZEN, COMMAND_FILE, *_TYPED
    return file.startswith("<") and file.endswith(">") and not file.startswith(written)


def is_library(file: str, folders: Sequence[Folder]) -> bool:
    """Whether a file is frozen, ours, or part of the standard library or an installed package."""
    return file.startswith(_FROZEN) or any(folder.library for folder, _ in _homes(file, folders))


def module_of(file: str, folders: Sequence[Folder]) -> str | None:
    """The dotted name by which a file is imported from the nearest folder."""
    if file.startswith(_FROZEN):
        return file[len(_FROZEN) : -1]
    stem, suffix = splitext(import_path(file, folders))
    *packages, name = stem.split("/")
    if suffix not in (".py", ".pyw", ".pyc") or not all(map(is_module_name, packages)):
        return None
    return ".".join(packages if packages and name == "__init__" else [*packages, name])


def import_path(file: str, folders: Sequence[Folder]) -> str:
    """A file's path below the nearest folder, with forward slashes. Empty if it is in none."""
    return min((path for _, path in _homes(file, folders)), key=len, default="")


def _homes(file: str, folders: Sequence[Folder]) -> list[tuple[Folder, str]]:
    """Each folder that a file is in, with the path by which it is imported from there."""
    file, homes = _normal(file), []
    for folder in folders or _likely_folders(file):
        root = folder.path.replace("\\", "/").rstrip("/")
        if _is_below(file, root):
            start = root.rfind("/") if folder.library == PACKAGE else len(root)
            homes.append((folder, file[start + 1 :]))
    return homes


def _likely_folders(file: str) -> list[Folder]:
    """For a profile that does not say, such as cProfile's."""
    import re

    usual = re.match(_USUAL_LIBRARY_FOLDER, file)
    paths = usual and usual[0], STANDARD_LIBRARY
    return [OUR_PACKAGE, *(Folder(path, True) for path in paths if path)]


def is_of_windows(path: str) -> bool:
    """Whether it begins with a drive or a share, and so its case means nothing."""
    return path[1:3] in (":/", ":\\") or path.startswith(("//", "\\\\"))


def _is_below(file: str, folder: str) -> bool:
    start = f"{folder}/"
    if is_of_windows(file):
        return file[: len(start)].lower() == start.lower()
    return file.startswith(start)


def _normal(path: str) -> str:
    """The same on every system, since a profile may come from another."""
    return normpath(path.replace("\\", "/")).rstrip("/")


def _spellings(path: str) -> set[str]:
    if is_of_windows(path) and not isabs(path):  # from a profile that was recorded there
        return {_normal(path)}
    try:
        return {_normal(abspath(path)), _normal(realpath(path))}
    except (OSError, ValueError):  # The working folder is gone, or no file can have that name.
        return {_normal(path)}
