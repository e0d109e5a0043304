"""Continuous: a recorder that stays on, and hands over a profile for each period."""

from __future__ import annotations

import atexit
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Self

from fastlsprof._formats import encode, format_for
from fastlsprof._os.files import AnyPath
from fastlsprof._recorders.sampler import Sampler
from fastlsprof._recording import Recording
from fastlsprof._run.ending import BEFORE_EXEC, TerminationGuard
from fastlsprof._run.pattern import Pattern
from fastlsprof._run.plan import profile_of
from fastlsprof._run.repeater import Repeater, unseen

if TYPE_CHECKING:
    from fastlsprof._run import Recorder

SHORTEST_PERIOD, LONGEST_PERIOD = 0.001, 1_000_000


class Continuous:
    """Keeps a recorder on, in this process and its forks, and empties it at intervals.

    every: the seconds in a period.
    output: a path with {time}, and maybe {pid}, in its file name, whose suffix picks the format.
        Or a function, which is called with each period's Recording, on a thread of its own.
    """

    __module__ = "fastlsprof"

    def __init__(
        self, recorder: Recorder, every: float, output: AnyPath | Callable[[Recording], object]
    ) -> None:
        if isinstance(recorder, type) or not hasattr(recorder, "recording"):
            raise TypeError(f"recorder must be a Sampler, a Profile or a Scopes, not {recorder!r}")
        if not SHORTEST_PERIOD <= every <= LONGEST_PERIOD:
            raise ValueError(
                f"every must be from {SHORTEST_PERIOD} to {LONGEST_PERIOD:,} seconds, not {every!r}"
            )
        self._recorder, self._every = recorder, float(every)
        self._output = output if callable(output) else _saver(output)
        self._repeater: Repeater | None = None
        self._pid: int | None = None  # of the process in which it runs

    def start(self) -> None:
        """Enable the recorder, and begin the first period."""
        if self._pid != os.getpid():
            self._begin()
            try:
                self._recorder.enable()
            except BaseException:
                self._abandon()
                raise

    def stop(self) -> None:
        """Disable the recorder, and hand over the last period."""
        if self._pid == os.getpid():
            self._recorder.disable()
            self._finish()
            self._abandon()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    def _begin(self) -> None:
        """All of start() but enabling the recorder."""
        if any(each._recorder is self._recorder for each in _running()):
            raise ValueError("another Continuous is already emptying this recorder")
        guard = _guard()
        self._since, self._has_failed = time.time(), False
        self._repeat()
        if not _running():
            guard.watch(_end_all, _go_on)
        self._pid = os.getpid()
        _started.add(self)

    def _repeat(self) -> None:
        self._repeater = Repeater(self._every, self._hand_over)

    def _finish(self) -> None:
        if self._repeater is not None:
            self._repeater.finish()

    def _abandon(self) -> None:
        if self._repeater is not None:
            self._repeater.cancel()
        self._pid = self._repeater = None
        _started.discard(self)
        if not _running():
            _guard().stand_down()

    def _hand_over(self) -> None:
        try:
            since, self._since = self._since, time.time()
            profile = profile_of(self._recorder, clear=True)
            if profile.tracks:
                duration = max(self._since - since, 0.0)
                self._output(Recording(profile.replace(started=since, duration=duration)))
        except BaseException as error:  # It must not reach the program.
            self._complain(error)

    def _complain(self, error: BaseException) -> None:
        if not self._has_failed:
            self._has_failed = True
            with suppress(Exception):  # Not sys.stderr, whose lock a fork might copy while held.
                text = (
                    f"fastlsprof: a period's profile was lost: {type(error).__name__}: {error}"
                    " (recording goes on, and this is reported only once)\n"
                )
                os.write(2, text.encode(errors="backslashreplace"))

    def _begin_in_child(self) -> None:
        try:
            if isinstance(self._recorder, Sampler):
                self._recorder.clear()
            else:
                self._recorder.recording(clear=True)  # which keeps the calls that are open
            self._begin()
        except Exception as error:
            self._complain(error)


def _saver(output: AnyPath) -> Callable[[Recording], None]:
    pattern, format = Pattern(output), format_for(output)

    def save(period: Recording) -> None:
        pattern.write(period._data.info.started, encode(period._data, format))

    return save


_started: set[Continuous] = set()  # here, or in a process that this one was forked from


def _running() -> list[Continuous]:
    return [each for each in list(_started) if each._pid == os.getpid()]


@cache
def _guard() -> TerminationGuard:
    """Hooks cannot be taken off again, so one set serves all."""
    guard = TerminationGuard(lambda: None)
    atexit.register(unseen(guard.finish))
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=unseen(_begin_all_in_child))
    return guard


def _end_all(occasion: int) -> int:
    for each in _running():
        if occasion == BEFORE_EXEC:
            each._finish()
        else:
            each.stop()
    return 0


def _go_on() -> None:
    for each in _running():
        with suppress(RuntimeError):  # no thread to be had
            each._repeat()


def _begin_all_in_child() -> None:
    for each in list(_started):
        each._begin_in_child()
