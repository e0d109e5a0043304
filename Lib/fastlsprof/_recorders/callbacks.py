"""What the C recorders call. Each imports its helper only when it is first needed.

Besides these, `entries` and `stats` are in _readout.entries, and `running` is in tasks.
"""

from fastlsprof._core import set_callback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


@set_callback
def load_entries() -> None:
    import fastlsprof._readout.entries

    # Shutdown leaves a module's globals alone if only sys.modules refers to the module.
    vars(fastlsprof._readout).pop("entries", None)


@set_callback
def recording(tracks: "Any", settings: "Any") -> object:
    from fastlsprof._readout.calls import read
    from fastlsprof._recording import Recording

    return Recording(read(tracks, settings))


@set_callback
def compensated(tracks: "Any", settings: "Any") -> object:
    from fastlsprof._readout.calls import read_compensated

    return read_compensated(tracks, settings)


@set_callback
def costs(options: "Any", hidden: bool) -> object:
    from fastlsprof._readout.calibration import costs

    return costs(options, hidden)


@set_callback
def new_filter(only: "Any") -> object:
    from .judge import Judge

    return Judge(only)


@set_callback
def context_name(on_enabling_thread: bool) -> str | None:
    """The name of the current context: its task's or thread's, or None for a callback's."""
    import sys

    from fastlsprof._core import thread_name

    asyncio, trio = sys.modules.get("asyncio"), sys.modules.get("trio")
    if asyncio and (loop := asyncio._get_running_loop()):
        task = asyncio.current_task(loop)
        if task or on_enabling_thread:
            return task and str(task.get_name())
    elif trio:
        try:
            return str(trio.lowlevel.current_task().name)
        except RuntimeError:  # not in a task; in_trio_task() needs trio 0.29
            pass
    return "child context" if on_enabling_thread else thread_name() or "thread"


@set_callback
def decorate(region: "Any", function: object) -> object:
    from .decorate import decorate

    return decorate(region, function)
