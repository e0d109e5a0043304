"""Profile(only=...): telling the C recorder which files to record, and how to name their callees.

C asks in the middle of the program, so no answer may import a module or run the program's code.
The program's signal handlers may run at any point, so no answer may swallow their exceptions.
"""

from __future__ import annotations

import sys
import time
from functools import _lru_cache_wrapper, partial
from types import FunctionType, GetSetDescriptorType, ModuleType

from fastlsprof._analysis.filter import MINE, Filter
from fastlsprof._model.origins import is_generated
from fastlsprof._readout.program import folders_now

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fastlsprof._analysis.filter import What

_TYPE_DESCRIPTORS: Any = vars(type)  # They read a class without running its metaclass's code.


class CodeFilter(dict[str, bool]):
    """For each file so far, whether the filter includes it."""

    def __init__(self, only: What | None) -> None:
        self.filter = Filter(MINE if only is None else only, folders_now())
        self.key = repr(vars(self.filter))  # Filters with the same key give the same answers.
        self.since = time.time()
        self._labels: dict[str, str] = {}

    def includes(self, file: str, module: str | None) -> bool | None:
        """None for generated code of no module, which is included if its caller is."""
        file = str.__str__(file)
        if not is_generated(file):
            return self.setdefault(file, self.filter.includes(file, module))
        owner = sys.modules.get(module or "")
        if not issubclass(type(owner), ModuleType):
            return False if (module or "").startswith("namedtuple_") else None
        written_in = object.__getattribute__(owner, "__dict__").get("__file__")
        if type(written_in) is str and not is_generated(written_in):
            return self.includes(written_in, module)
        if "--multiprocessing-fork" in sys.orig_argv:
            return False  # the statement that starts a worker
        return module == "__main__" and self.filter.includes(file, module)

    def what_it_runs(self, kind: type) -> str | bool | None:
        """The attribute to follow from such a callable, True for a row of its own, or None."""
        if type(_look_up(kind, "__call__")) is FunctionType:
            return "__call__"
        if kind is partial or kind is _lru_cache_wrapper:
            return "func" if kind is partial else "__wrapped__"
        # What has a name of its own and is written in C: a Cython function, or a NumPy ufunc.
        named = type(_look_up(kind, "__name__")) is GetSetDescriptorType
        return True if named and _get(kind, "__module__") != "builtins" else None

    def label(self, callee: object) -> str | None:
        """The recorder tells rows apart by the identity of their labels."""
        if issubclass(type(callee), type):
            module, name = (_get(callee, key) for key in ("__module__", "__qualname__"))
            if module == "builtins" or self._has_included_constructor(callee):
                return None
        else:
            module = _get(callee, "__module__") or _get(type(callee), "__module__")
            name = _get(callee, "__qualname__") or _get(callee, "__name__")
        label = name and f"<{module}.{name}>"
        return label and self._labels.setdefault(label, label)

    def _has_included_constructor(self, kind: object) -> bool:
        for name in ("__init__", "__new__"):
            method = _look_up(kind, name)
            method = method.__func__ if type(method) is staticmethod else method
            if type(method) is FunctionType:
                module = dict.get(method.__globals__, "__name__")
                file = method.__code__.co_filename
                if self.includes(file, module if type(module) is str else None) is not False:
                    return True
        return False


def _look_up(kind: object, name: str) -> Any:
    for base in _TYPE_DESCRIPTORS["__mro__"].__get__(kind):
        if name in (members := _TYPE_DESCRIPTORS["__dict__"].__get__(base)):
            return members[name]
    return None


def _get(subject: object, name: str) -> str | None:
    try:
        if issubclass(type(subject), type):
            value = _TYPE_DESCRIPTORS[name].__get__(subject)
        else:
            value = object.__getattribute__(subject, name)
    except (AttributeError, TypeError) as error:
        if error.__traceback__ and error.__traceback__.tb_next:  # from a signal handler
            raise
        return None
    return value if type(value) is str else None
