"""Which task is running. Called from C, after a switch, so that scopes nest within each task."""

import _thread
import itertools
import os
import sys
from weakref import WeakKeyDictionary

_numbers: WeakKeyDictionary[object, int] = WeakKeyDictionary()  # addresses would be used again
_next_number = itertools.count(1)


def identify() -> tuple[int, bytes]:
    """Return a number for the running task, or 0 outside any, and the thread's name."""
    task = _asyncio_task() or _trio_task() or _greenlet()
    number = (
        0 if task is None else _numbers.get(task) or _numbers.setdefault(task, next(_next_number))
    )
    return number, _thread_name().replace("\0", "").encode(errors="backslashreplace")


def _thread_name() -> str:
    thread = getattr(sys.modules.get("threading"), "_active", {}).get(_thread.get_ident())
    if thread is not None:
        return str(thread.name)
    return (
        "MainThread" if sys.platform == "linux" and _thread.get_native_id() == os.getpid() else ""
    )


def _asyncio_task() -> object:
    asyncio = sys.modules.get("asyncio")
    loop = asyncio._get_running_loop() if hasattr(asyncio, "current_task") and asyncio else None
    return asyncio.current_task(loop) if asyncio and loop else None


def _trio_task() -> object:
    try:
        return sys.modules["trio"].lowlevel.current_task() if "trio" in sys.modules else None
    except (AttributeError, RuntimeError):  # it is being imported, or is not running
        return None


def _greenlet() -> object:
    if "greenlet" not in sys.modules or not hasattr(sys.modules["greenlet"], "getcurrent"):
        return None
    current = sys.modules["greenlet"].getcurrent()
    return None if current.parent is None else current
