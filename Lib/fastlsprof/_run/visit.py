"""An exact profile of this process, made for another that has attached to it."""

import atexit
import os
import re
import sys
import warnings
from _socket import MSG_NOSIGNAL, SHUT_RDWR, socket
from _thread import LockType
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from fastlsprof._core import call_unseen
from fastlsprof._formats import trailer

# Now rather than when the profile is read, by when the process may have given up the right to.
from fastlsprof._readout import running, sources  # noqa: F401
from fastlsprof._readout.calls import UNSEEN
from fastlsprof._recording import Recording  # noqa: F401
from fastlsprof._run.plan import Recipe

_PATIENCE = 10.0  # seconds for the other process to take the profile
_BUSY = "it already runs a profiler: stop that first, or attach without --exact"
# The thread that would cause this warning is ours.
_QUIET_FORKS = "ignore", re.compile(r"This process .* multi-threaded"), DeprecationWarning, None, 0


class _Visit:
    def __init__(self, link: socket, keywords: dict[str, Any], lock: LockType) -> None:
        self._link, self._turn, self._undo = link, lock, ExitStack()
        self._profile = Recipe("Profile", {**keywords, "threads": "all"}).make()

    def run(self, duration: float | None) -> None:
        with self._turn:  # or the program's exit might send the profile before the empty line
            try:
                self._begin()
            except Exception:
                self._undo.close()
                raise
            with suppress(OSError):
                self._link.sendall(b"\n", MSG_NOSIGNAL)
        with suppress(OSError):
            self._link.settimeout(duration)
            self._link.recv(1)  # returns if the other process has had enough, or has died
        self._end()

    def _begin(self) -> None:
        tools = [*map(sys.monitoring.get_tool, range(6))]
        if tools[sys.monitoring.PROFILER_ID] or "fastlsprof" in tools:
            raise ValueError(_BUSY)
        _visits.append(self)
        self._undo.callback(_visits.remove, self)
        filters: Any = warnings.filters  # directly, or warnings that were shown once would repeat
        filters.insert(0, _QUIET_FORKS)
        self._undo.callback(lambda: _QUIET_FORKS in filters and filters.remove(_QUIET_FORKS))
        at_exit = partial(call_unseen, self._end)
        self._undo.callback(atexit.unregister, atexit.register(at_exit))
        self._profile.enable()

    def _end(self) -> None:
        """Our thread and the program's exit may both get here. The second waits, and sends none."""
        with self._turn, suppress(Exception), self._undo:
            if self in _visits:
                self._profile.disable()
                profile = self._profile.recording()._data
                notes = tuple(note for note in profile.info.notes if note != UNSEEN)  # as we are
                content = trailer.append(b"", profile.replace(notes=notes))
                self._link.settimeout(_PATIENCE)
                self._link.sendall(content, MSG_NOSIGNAL)
                self._link.shutdown(SHUT_RDWR)

    def leave_fork(self) -> None:
        self._profile.disable()
        self._link.close()
        self._undo.close()


def visit(link: socket, duration: float | None, keywords: dict[str, Any], lock: LockType) -> None:
    """Send an empty line, record the other threads, and send the profile. Or else raise."""
    call_unseen(_Visit(link, keywords, lock).run, duration)


def _after_fork() -> None:
    for each in _visits.copy():
        with suppress(Exception):
            each.leave_fork()


_visits: list[_Visit] = []
os.register_at_fork(after_in_child=_after_fork)
