"""Loading modules after start-up, without harm to the program or from it.

To import everything at once would double the time that `import fastlsprof` takes. So a module says
at its top which others it defers, and all such imports go through `load`.
"""

import sys
from _thread import RLock

from . import lifecycle

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Self, TypeVar

    T = TypeVar("T")

# How long to wait for another thread's load, which may in turn wait for an import on this thread.
PATIENCE_SECONDS = 2

_lock = RLock()  # A fork waits for it, or the child would inherit half a module.
_ours: set[str] = set()  # the modules of fastlsprof that have been loaded whole
_others: "dict[str, Any]" = {}  # kept here, as the program may drop or replace them in sys.modules
_search_path: list[str] | None = None  # while PrivateImports.call runs


def load(name: str) -> "Any":
    """Import a module, and all that it imports, now."""
    if module := sys.modules.get(name) if name in _ours else _others.get(name):
        return module
    lock, ours, theirs = _lock, _search_path, sys.path
    is_locked = lock.acquire(timeout=PATIENCE_SECONDS)
    try:
        if ours:
            sys.path = ours
        __import__(name)
        if getattr(sys, "get_lazy_imports", str)() == "all":
            _resolve_lazy_imports()
    finally:
        if ours:
            sys.path = theirs
        if is_locked:
            lock.release()
    if name.startswith("fastlsprof."):
        _ours.add(name)
    else:
        _others[name] = sys.modules[name]
    return sys.modules[name]


def _resolve_lazy_imports() -> None:
    """From Python 3.15 a program can make every import wait for its first use, ours included."""
    done: set[str] = set()
    while pending := {name for name in [*sys.modules] if name.startswith("fastlsprof")} - done:
        done |= pending
        for module in filter(None, map(sys.modules.get, pending)):
            for name in [*vars(module)]:
                getattr(module, name, None)


class deferred:
    """Stands for a module, which is loaded when one of its attributes is first used."""

    def __init__(self, name: str) -> None:
        self.__module = name

    def __getattr__(self, name: str) -> "Any":
        if name.startswith("__"):  # Tools that inspect our modules must not set off imports.
            raise AttributeError(name)
        return getattr(load(self.__module), name)


class PrivateImports:
    """Other packages' modules that are first imported in this block leave ``sys.modules`` after it.

    The program then pays for its own imports, as it does unprofiled, and gets its own module where
    it has one that is named like one of those.
    """

    def __enter__(self) -> "Self":
        self._before, self._path = set(sys.modules), sys.path[:]
        self._modules: dict[str, Any] = {}
        return self

    def __exit__(self, *exc_info: object) -> None:
        for name in set(sys.modules) - self._before:
            if not name.startswith("fastlsprof."):
                self._modules[name] = sys.modules.pop(name)

    def call(self, function: "Callable[..., T]", *arguments: object) -> "T":
        """Call *function* with those modules back in place, and without the program's folders.

        By now a search might find the program's module, or one that a signal left half imported.
        """
        global _search_path
        theirs = {name: sys.modules[name] for name in self._modules if name in sys.modules}
        sys.modules.update(self._modules)
        outer, _search_path = _search_path, self._path
        try:
            return function(*arguments)
        finally:
            _search_path = outer
            sys.modules.update(theirs)
            for name in self._modules.keys() - theirs.keys():
                sys.modules.pop(name, None)


def _release() -> None:
    if _lock._is_owned():  # type: ignore[attr-defined]
        _lock.release()


def _renew_lock() -> None:
    global _lock
    _lock = RLock()


lifecycle.on_fork(
    lifecycle.IMPORTS,
    before=lambda: _lock.acquire(timeout=PATIENCE_SECONDS),
    after_in_parent=_release,
    after_in_child=_renew_lock,
)
