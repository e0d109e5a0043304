"""Which task or greenlet is running. C asks after each switch."""

import itertools
import sys
from weakref import WeakKeyDictionary

from fastlsprof import _core
from fastlsprof._readout.tracks import MAIN_THREAD, track_name

_numbers: WeakKeyDictionary[object, int] = WeakKeyDictionary()  # addresses would be used again
_counter = itertools.count(1)


@_core.set_callback
def running(thread: int) -> tuple[int, bytes]:
    """Return a number for the running task, or 0 outside any, and the thread's name, if any."""
    task = _asyncio_task() or _trio_task() or _greenlet()
    number = 0 if task is None else _numbers.get(task) or _numbers.setdefault(task, next(_counter))
    name = _core.thread_name() or (track_name(thread, None) if thread == MAIN_THREAD else "")
    return number, name.replace("\0", "").encode(errors="backslashreplace")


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
