"""Profile(only=...): telling the C recorder which files to record, and how to name their callees.

C asks in the middle of the program, so no answer may import a module or run the program's code.
The program's signal handlers may run at any point, so no answer may swallow their exceptions.
"""

from __future__ import annotations

import sys
import time
from _operator import attrgetter, itemgetter
from _weakref import CallableProxyType, ref
from functools import _lru_cache_wrapper, partial
from types import (
    CodeType,
    FunctionType,
    GenericAlias,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodWrapperType,
    ModuleType,
    NoneType,
    WrapperDescriptorType,
)

from fastlsprof._analysis.filter import MINE, Filter
from fastlsprof._model.origins import PICKLED_FILE, is_generated
from fastlsprof._readout.installed import library_folders, read_records
from fastlsprof._readout.program import folders_now

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fastlsprof._analysis.filter import What

_TYPE_DESCRIPTORS: Any = vars(type)  # They read a class without running its metaclass's code.

# By a type's __call__: the attribute that holds what the call goes on to.
_FORWARDED_TO: dict[object, str] = {
    partial.__call__: "func",
    _lru_cache_wrapper.__call__: "__wrapped__",
    staticmethod.__call__: "__func__",
    GenericAlias.__call__: "__origin__",
}
# These calls are operators by another spelling, so their time stays with the caller.
_OPERATORS = {
    kind.__call__
    for kind in (MethodWrapperType, WrapperDescriptorType, attrgetter, itemgetter, ref)
}


class CodeFilter(dict[str, bool]):
    """For each file so far, whether the filter includes it."""

    def __init__(self, only: What | None) -> None:
        self._folders = folders_now()
        self.filter = Filter(MINE if only is None else only, self._folders)
        read_records(self._folders)
        self.key = repr(vars(self.filter))  # Filters with the same key give the same answers.
        self.since = time.time()
        self._labels: dict[str, str] = {}

    def includes(self, file: str, module: str | None) -> bool | None:
        """None for generated code of no module, which is included if its caller is."""
        file = str.__str__(file)
        if file == PICKLED_FILE:
            return self._includes_pickled(module)
        if not is_generated(file):
            self.filter.add_folders(library_folders(file, self._folders))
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

    def _includes_pickled(self, module: str | None) -> bool:
        """Such code follows its module. Its `__main__` is the parent's, not this worker's."""
        answer = None if module == "__main__" else self.includes("<string>", module)
        return self.filter.includes(PICKLED_FILE, module) if answer is None else answer

    def what_it_runs(self, kind: type) -> str | bool | None:
        """The attribute to follow from such a callable, True for a row of its own, or None."""
        call = _look_up(kind, "__call__")
        if type(call) is WrapperDescriptorType:
            return None if call in _OPERATORS else _FORWARDED_TO.get(call, True)
        if type(call) is FunctionType:
            return "__call__"
        return None if call is None else True

    def label(self, callee: Any) -> CodeType | str | None:
        """What a callee's row is named after. The recorder tells rows apart by its identity."""
        if type(callee) is FunctionType:
            if self._may_include(callee):
                return None
            code = callee.__code__
            if _text_of(callee, "__name__") == code.co_name or is_generated(code.co_filename):
                return code
        elif issubclass(type(callee), type) and (
            _text_of(callee, "__module__") == "builtins" or self._has_included_constructor(callee)
        ):
            return None
        label = f"<{_full_name(callee)}>"
        return self._labels.setdefault(label, label)

    def _has_included_constructor(self, kind: object) -> bool:
        for name in ("__init__", "__new__"):
            method = _look_up(kind, name)
            method = method.__func__ if type(method) is staticmethod else method
            if type(method) is FunctionType and self._may_include(method):
                return True
        return False

    def _may_include(self, function: FunctionType) -> bool:
        module = dict.get(function.__globals__, "__name__")
        file = function.__code__.co_filename
        return self.includes(file, module if type(module) is str else None) is not False


def _full_name(callee: object) -> str:
    name, qualified = _text_of(callee, "__name__"), _text_of(callee, "__qualname__")
    if name is None:
        return f"{_full_name(type(callee))} object"
    if qualified and qualified.endswith(name):  # A factory may have set the name alone.
        name = qualified
    module = _text_of(callee, "__module__") or _text_of(type(callee), "__module__")
    return name if module in (None, "builtins") else f"{module}.{name}"


def _look_up(kind: object, name: str) -> Any:
    for base in _TYPE_DESCRIPTORS["__mro__"].__get__(kind):
        if name in (members := _TYPE_DESCRIPTORS["__dict__"].__get__(base)):
            return members[name]
    return None


def _attribute_reader(kind: type) -> Any:
    """The __getattribute__ that reads such an object without running Python code.

    A C type may need its own, as nanobind's functions do. A proxy's own would run Python code.
    """
    reader = _look_up(kind, "__getattribute__")
    is_proxy = kind is CallableProxyType or _look_up(kind, "__wrapped__") is not None
    is_safe = type(reader) is WrapperDescriptorType and not is_proxy
    return reader if is_safe else object.__getattribute__


def _text_of(subject: object, name: str) -> str | None:
    member = None if issubclass(type(subject), type) else _look_up(type(subject), name)
    if type(member) not in (NoneType, str, GetSetDescriptorType, MemberDescriptorType):
        return None  # A property would run the program's code.
    try:
        if issubclass(type(subject), type):
            value = _TYPE_DESCRIPTORS[name].__get__(subject)
        else:
            value = _attribute_reader(type(subject))(subject, name)
    except (AttributeError, TypeError) as error:
        if error.__traceback__ and error.__traceback__.tb_next:  # from a signal handler
            raise
        return None
    return value if type(value) is str else None
