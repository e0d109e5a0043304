"""Sampler(context=True). A service makes one for each request, so they share all that is costly."""

from __future__ import annotations

import atexit
import functools
import itertools
import math
import os
import sys
import time
from contextvars import ContextVar
from types import CodeType
from typing import Any
from weakref import WeakSet

from fastlsprof import _core
from fastlsprof._model.data import Info, Note, ProfileData
from fastlsprof._readout.samples import NUMBER_SIZE, read
from fastlsprof._readout.sources import with_sources
from fastlsprof._readout.tracks import track_name
from fastlsprof._readout.typed import with_typed_names
from fastlsprof._recorders import tasks, thread_sampler

MOST_NESTED = 8  # MOST_NUMBERS in label.h
NO_GREENLET = -1

# The numbers of the followers that a context descends from, newest first.
_numbers = ContextVar("fastlsprof.samplers", default=b"")
_counter = itertools.count(1)
_following: dict[bytes, Follower] = {}


class Source:
    """The thread and the stacks that followers of one interval and capacity share."""

    def __init__(self, interval: float, capacity: int) -> None:
        self.sampler = thread_sampler.ThreadSampler(interval, capacity)
        self.engine = self.sampler._engine
        self.engine.share()
        self.engine.follow(_numbers)
        self._followers = 0
        _sources.add(self)

    def join(self) -> None:
        self.sampler.enable()
        self._followers += 1

    def leave(self) -> None:
        """The thread lingers for the next request, and then ends by itself."""
        self._followers -= 1
        if not self._followers:
            thread_sampler._running.discard(self.sampler)


_sources: WeakSet[Source] = WeakSet()
_source = functools.lru_cache(maxsize=4)(Source)


class Follower:
    def __init__(self, interval: float, capacity: int) -> None:
        self._interval, self._capacity = interval, capacity
        self._source = _source(interval, capacity)
        self._subscription = _core.Subscription(self._source.engine)
        self._number = b""  # while it runs
        self._waiter: object = None  # its coroutine or greenlet, which must last for as long
        self._outermost: CodeType | None = None
        self._home = 0  # the native id of the thread
        self._names: dict[int, str] = {}
        self._since, self._until = math.inf, 0.0

    def enable(self) -> None:
        waiter, frame_offset = _what_may_wait()
        name = _core.thread_name()
        running = thread_sampler._running
        running.notice_fork()
        with running.lock:
            if self._number:
                return
            number = next(_counter)
            encoded = number.to_bytes(NUMBER_SIZE, sys.byteorder)
            _numbers.set(encoded + _still_following(_numbers.get()))
            # First, or a lingering thread could end just after it was found to be running.
            self._home = self._subscription.start(number, waiter, frame_offset)
            try:
                self._source.join()
            except OSError:
                self._subscription.stop()
                raise
            self._number, self._waiter = encoded, waiter
            _following[encoded] = self
        self._outermost = getattr(waiter, "cr_code", None)
        self._since = min(self._since, time.time())
        if name:
            self._names[self._home] = name

    def disable(self) -> None:
        running = thread_sampler._running
        running.notice_fork()
        with running.lock:
            if not self._number:
                return
            other_threads = self._subscription.stop()
            self._source.leave()
            del _following[self._number]
            self._number, self._waiter, self._until = b"", None, time.time()
        if other_threads:
            self._names = thread_sampler.thread_names(other_threads) | self._names

    def clear(self) -> None:
        self._subscription.clear()
        self._since = time.time() if self._number else math.inf

    def read(self, clear: bool) -> tuple[ProfileData, bool]:
        thread_sampler._running.notice_fork()
        samples = self._subscription.export(self._outermost, clear)
        since, until = self._since, time.time() if self._number else self._until
        if clear:
            self._since = until if self._number else math.inf
        notes = tuple(Note("sampling-ended", text) for text in self._source.sampler._notes)
        if self._source.engine.jit_is_on():
            notes += (thread_sampler.JIT_IS_ON,)
        info = Info(notes=notes, clock="wall", interval=self._interval)
        if since <= until:
            info = info._replace(started=since, duration=until - since)
        names = thread_sampler.thread_names({track[1] for track in samples[1]}) | self._names
        if not clear:
            self._names = names

        def name_of(number: int, native_id: int) -> str:
            if number == _core.OTHER_TRACKS:
                return "other tasks"
            if number > 1 and native_id == self._home:
                return track_name(number - 1, None, "task")
            return names.get(native_id, f"thread {native_id}")

        profile, warn = read(samples, {}, info, self._capacity, False, name_of)
        return with_sources(with_typed_names(profile), since), warn


def _still_following(numbers: bytes) -> bytes:
    if len(numbers) <= NUMBER_SIZE:
        return numbers if numbers in _following else b""
    each = (numbers[at : at + NUMBER_SIZE] for at in range(0, len(numbers), NUMBER_SIZE))
    return b"".join([number for number in each if number in _following][: MOST_NESTED - 1])


def _what_may_wait() -> tuple[object, int]:
    """The running task's coroutine, or the greenlet and where it keeps its frame, or None."""
    task: Any = tasks._asyncio_task()
    if task is not None:
        return task.get_coro(), NO_GREENLET
    task = tasks._trio_task()
    if task is not None:
        return task.coro, NO_GREENLET
    greenlet = sys.modules.get("greenlet")
    if greenlet and hasattr(greenlet, "getcurrent"):
        offset = _frame_offset(greenlet.greenlet)
        return (None if offset == NO_GREENLET else greenlet.getcurrent()), offset
    return None, NO_GREENLET


@functools.cache
def _frame_offset(greenlet: Any) -> int:
    caller = greenlet.getcurrent()
    return int(greenlet(lambda: _core.Subscription.find_frame(caller, caller.gr_frame)).switch())


def _end_lingering() -> None:
    """Python warns of a fork in a process with threads. Those in use start again after it."""
    for source in list(_sources):
        source.engine.stop()


atexit.register(_end_lingering)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_end_lingering)
