"""Which task is running. Recorders ask in the middle of a program, so this imports nothing."""

import sys

from fastlsprof._core import recursion_depth

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

_IS_FREE_THREADED = "free-threading" in sys.version


class Task:
    """A task of asyncio or trio. Outside any, `handle`, `name` and `coroutine` are None."""

    def __init__(
        self,
        handle: object = None,
        name: str | None = None,
        coroutine: object = None,
        *,
        is_in_loop: bool = False,
    ) -> None:
        self.handle, self.name, self.coroutine = handle, name, coroutine
        self.is_in_loop = is_in_loop  # a callback of asyncio's loop is in that, and in no task


_NONE, _CALLBACK = Task(), Task(is_in_loop=True)


def current_task() -> Task:
    asyncio: Any = sys.modules.get("asyncio")
    trio: Any = sys.modules.get("trio")
    # Either module may be in the middle of its import.
    loop = hasattr(asyncio, "current_task") and asyncio._get_running_loop()
    if loop and (task := asyncio.current_task(loop)) is not None:
        return Task(task, str(task.get_name()), task.get_coro(), is_in_loop=True)
    try:
        if trio is not None:
            task = trio.lowlevel.current_task()
            return Task(task, str(task.name), task.coro)
    except (AttributeError, RuntimeError):  # not in a task; in_trio_task() needs trio 0.29
        pass
    return _CALLBACK if loop else _NONE


def current_greenlet() -> "Any":
    """None unless the program uses greenlets."""
    greenlet: Any = sys.modules.get("greenlet")
    is_usable = hasattr(greenlet, "getcurrent") and _may_ask_greenlet()
    return greenlet.getcurrent() if is_usable else None


def _may_ask_greenlet() -> bool:
    """Whether it is safe to call greenlet on this thread.

    The first call makes greenlet keep state for the thread, and on a free-threaded build greenlet
    3.5 can then crash as the thread ends. So there it must be the main one, or have that state.
    """
    return not _IS_FREE_THREADED or _is_main_thread() or _has_hub() or _is_in_child_greenlet()


def _is_main_thread() -> bool:
    threading: Any = sys.modules.get("threading")
    main = getattr(threading, "_main_thread", None)
    return main is None or bool(main.native_id == threading.get_native_id())


def _has_hub() -> bool:
    """gevent keeps each thread's hub in a plain thread-local."""
    find = getattr(sys.modules.get("gevent._hub_local"), "get_hub_if_exists", None)
    return find is not None and find() is not None


def _is_in_child_greenlet() -> bool:
    """A new greenlet inherits the recursion depth of the one that starts it, but not the frames."""
    unexplained = recursion_depth()
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        unexplained, frame = unexplained - 1, frame.f_back
    return unexplained > 0
