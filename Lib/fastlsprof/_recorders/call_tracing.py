"""Running code from inside a trace function, as a debugger's prompt does, so that it has events."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from fastlsprof._core import Profiler


def call_with_events(function: Callable[[], Any]) -> Any:
    """Other tools receive no event of the call: one of them is in the middle of an event."""
    with ExitStack() as restore:
        if tracer := sys.gettrace():
            restore.callback(sys.settrace, tracer)
            sys.settrace(None)
        if (hook := sys.getprofile()) and not isinstance(hook, Profiler):
            restore.callback(sys.setprofile, hook)
            sys.setprofile(None)
        if monitoring := getattr(sys, "monitoring", None):
            events = set(vars(monitoring.events).values()) - {0}
            for tool in set(range(6)) - {monitoring.COVERAGE_ID}:
                for event in (
                    events if monitoring.get_tool(tool) not in (None, "fastlsprof") else ()
                ):
                    if callback := monitoring.register_callback(tool, event, None):
                        restore.callback(monitoring.register_callback, tool, event, callback)
        return sys.call_tracing(function, ())
