"""Profiling from inside a trace function, as at a debugger's prompt, where events are off."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar

from fastlsprof._core import Profiler

T = TypeVar("T")


def with_events(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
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
                if monitoring.get_tool(tool) in (None, "fastlsprof"):
                    continue
                for event in events:
                    if callback := monitoring.register_callback(tool, event, None):
                        restore.callback(monitoring.register_callback, tool, event, callback)
        return sys.call_tracing(lambda: function(*args, **kwargs), ())
