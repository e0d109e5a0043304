"""The one owner of the profiler's hooks for forks and for the interpreter's exit."""

import _imp
import os
import sys

from fastlsprof._core import call_unseen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Hook = Callable[[], object]

# Before a fork the stages take their turns in this order, and afterwards in the opposite order. A
# worker's job may need an import or a recorder's lock, and a run needs all the others in a child.
RUNS, WORKERS, IMPORTS, RECORDERS = range(4)

_fork_hooks: "list[tuple[int, dict[str, Hook]]]" = []


def private_copy(name: str) -> "Any":
    """A module that is built into Python, but neither in sys.modules nor patched by the program."""
    spec: Any = type(sys.__spec__)
    module = _imp.create_builtin(spec(name, None))
    _imp.exec_builtin(module)
    return module


_atexit = private_copy("atexit")


def own_work(function: "Callable[..., Any]", *arguments: object) -> "Any":
    """Call a function. Samples with this frame in them are the profiler's, and are left out."""
    return function(*arguments)


def unseen(function: "Callable[..., object]") -> "Callable[..., object]":
    """The same function, but with no row in any profile, whether that is traced or sampled."""
    bind: Any = type(own_work.__get__(0))  # types.MethodType, which adds no frame
    return bind(call_unseen, bind(own_work, function))  # type: ignore[no-any-return]


def on_fork(stage: int, **hooks: "Hook") -> None:
    """The keywords are those of os.register_at_fork. A fork from C may run none of the hooks."""
    _fork_hooks.append((stage, hooks))


def on_exit(function: "Hook") -> "Hook":
    """Call it before the exit handlers that exist by now. Returns a function that cancels this."""
    hook = _atexit.register(unseen(function))
    return lambda: _atexit.unregister(hook)


def fork_leads_to_exec() -> bool:
    """In a fork hook: whether the standard library forks only to start another program."""
    frame: Any = sys._getframe(1)
    while frame and frame.f_code is not own_work.__code__:
        frame = frame.f_back
    forker = frame and frame.f_back
    return bool(forker) and forker.f_globals.get("__name__") in ("subprocess", "os")


def _at(moment: str) -> "Hook":
    def run_hooks() -> None:
        failure = None
        for _, hooks in sorted(_fork_hooks, key=lambda each: each[0], reverse=moment != "before"):
            try:
                if moment in hooks:
                    hooks[moment]()
            except BaseException as error:  # The other stages must still take or free their locks.
                failure = error
        if failure is not None:
            raise failure

    return unseen(run_hooks)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(**{m: _at(m) for m in ("before", "after_in_parent", "after_in_child")})
