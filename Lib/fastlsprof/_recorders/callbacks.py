"""The Python functions that the C recorders call, each by its name.

Besides these, `entries` and `stats` are in _readout.entries, and `running` is in scopes.
"""

import sys

from fastlsprof._core import set_callback, thread_name
from fastlsprof._os.modules import deferred, load

from .tasks import current_task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fastlsprof import _recording as recordings
    from fastlsprof._readout import calls
    from fastlsprof._readout.compensation import calibration
    from fastlsprof._recorders import filter as filters
    from fastlsprof._recorders import scope_decorator
else:
    recordings = deferred("fastlsprof._recording")
    calls = deferred("fastlsprof._readout.calls")
    calibration = deferred("fastlsprof._readout.compensation.calibration")
    filters = deferred("fastlsprof._recorders.filter")
    scope_decorator = deferred("fastlsprof._recorders.scope_decorator")


@set_callback
def load_entries() -> None:
    load("fastlsprof._readout.entries")
    # Shutdown leaves a module's globals alone if only sys.modules refers to the module.
    vars(sys.modules["fastlsprof._readout"]).pop("entries", None)


@set_callback
def recording(tracks: "Any", settings: "Any") -> object:
    return recordings.Recording(calls.read(tracks, settings))


@set_callback
def compensated(tracks: "Any", settings: "Any") -> object:
    return calls.read_compensated(tracks, settings)


@set_callback
def costs(options: "Any", hidden: bool) -> object:
    return calibration.costs(options, hidden)


@set_callback
def new_filter(only: "Any") -> object:
    return filters.CodeFilter(only)


@set_callback
def context_name(on_enabling_thread: bool) -> str | None:
    """The name of the current context: its task's or thread's, or None for a callback's."""
    task = current_task()
    if task.name is not None:
        return task.name
    if on_enabling_thread:
        return None if task.is_in_loop else "child context"
    return thread_name() or "thread"


@set_callback
def decorate(scope: "Any", function: object) -> object:
    return scope_decorator.decorate(scope, function)
