"""Which task is running. Recorders ask in the middle of a program, so this imports nothing."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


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
    return greenlet.getcurrent() if hasattr(greenlet, "getcurrent") else None
