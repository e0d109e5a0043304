"""The attach agent: it records an exact profile of this process for another that has attached."""

import re
import sys
import warnings
from _socket import MSG_NOSIGNAL, SHUT_RDWR, socket
from contextlib import suppress
from typing import Any

from fastlsprof._os.lifecycle import unseen
from fastlsprof._os.worker import real_threads
from fastlsprof._output.native import trailer
from fastlsprof._run.config import ATTACH, Config
from fastlsprof._run.run import AnyRecorder, Run, Sink, profile_of

_PATIENCE = 10.0  # seconds for the other process to take the profile
_BUSY = "it already runs a profiler: stop that first, or attach without --exact"
# The thread that would cause this warning is ours.
_QUIET_FORKS = "ignore", re.compile(r"This process .* multi-threaded"), DeprecationWarning, None, 0


class _SocketSink(Sink):
    """Sends the profile over the socket, when asked to or at the program's exit."""

    def __init__(self, link: socket) -> None:
        self._link, self._lock = link, real_threads.RLock()
        self._filters: Any = warnings.filters  # directly, or warnings that were shown would repeat

    def open(self) -> None:
        self._filters.insert(0, _QUIET_FORKS)

    def write(self, recorder: AnyRecorder, trigger: str) -> int:
        with self._lock, suppress(Exception):
            recorder.disable()  # The exit may have come just before it was enabled.
            content = trailer.append(b"", profile_of(recorder))
            self._link.settimeout(_PATIENCE)
            self._link.sendall(content, MSG_NOSIGNAL)
            self._link.shutdown(SHUT_RDWR)
        return 0

    def close(self) -> None:
        with suppress(ValueError):
            self._filters.remove(_QUIET_FORKS)

    def for_fork(self) -> None:
        self.recorder.disable()
        self._link.close()
        self.close()

    def serve(self, duration: float | None, options: dict[str, Any]) -> None:
        # All is imported now, since by the end the process may have given up the right to.
        self.recorder = Config(options | {"exact": True}, ATTACH).new_recorder(threads="all")
        run = Run(self.recorder, self, is_guarded=False)
        with self._lock:  # or the program's exit might send the profile before the empty line
            tools = [*map(sys.monitoring.get_tool, range(6))]
            if tools[sys.monitoring.PROFILER_ID] or "fastlsprof" in tools:
                raise ValueError(_BUSY)
            run.start()
            try:
                self.recorder.enable()
            except Exception:
                run.cancel()
                raise
            with suppress(OSError):
                self._link.sendall(b"\n", MSG_NOSIGNAL)
        with suppress(OSError):
            self._link.settimeout(duration)
            self._link.recv(1)  # returns if the other process has had enough, or has died
        run.finish()


def serve(link: socket, duration: float | None, options: dict[str, Any]) -> None:
    """Send an empty line, record the other threads, and send the profile. Or else raise."""
    unseen(_SocketSink(link).serve)(duration, options)
