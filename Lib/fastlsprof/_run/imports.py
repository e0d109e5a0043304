"""Importing what we need without the target noticing, or its modules getting in the way."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import TypeVar

    T = TypeVar("T")


class PrivateImports:
    """Other packages' modules that are first imported in this block leave ``sys.modules`` after it.

    The target then pays for its own imports, as it does unprofiled, and gets its own module where
    it has one that is named like one of ours.
    """

    def __enter__(self) -> PrivateImports:
        self._before = set(sys.modules)
        self._modules: dict[str, ModuleType] = {}
        return self

    def __exit__(self, *exc_info: object) -> None:
        for name in set(sys.modules) - self._before:
            if not name.startswith("fastlsprof."):
                self._modules[name] = sys.modules.pop(name)

    def call(self, function: Callable[..., T], *arguments: object) -> T:
        """Call *function* with those modules back in place, so that it need not search for any.

        By now a search might find the program's module, or one that a signal left half imported.
        """
        theirs = {name: sys.modules[name] for name in self._modules if name in sys.modules}
        sys.modules.update(self._modules)
        try:
            return function(*arguments)
        finally:
            sys.modules.update(theirs)
            for name in self._modules.keys() - theirs.keys():
                sys.modules.pop(name, None)
