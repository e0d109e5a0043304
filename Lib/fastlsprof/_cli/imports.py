"""Importing what we need without the target noticing."""

import sys


class PrivateImports:
    """Modules first imported inside this block are gone from ``sys.modules`` after it.

    The target then pays for its own imports, as it does unprofiled, and gets its own module where
    it has one that is named like one of ours.
    """

    def __enter__(self) -> None:
        self._before = set(sys.modules)

    def __exit__(self, *exc_info: object) -> None:
        for name in set(sys.modules) - self._before:
            del sys.modules[name]
