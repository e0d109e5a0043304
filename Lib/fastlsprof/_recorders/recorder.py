"""What Sampler and Scopes share: cProfile's methods, and keeping when they recorded."""

import marshal
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar

from fastlsprof._model.data import Info
from fastlsprof._os.files import AnyPath
from fastlsprof._os.modules import deferred
from fastlsprof._os.unpatched import time
from fastlsprof._output.native.writer import pstats_table
from fastlsprof._recording import Recording

P = ParamSpec("P")
T = TypeVar("T")

if TYPE_CHECKING:
    from fastlsprof._os import terminal
    from fastlsprof._output.text import views
else:
    terminal = deferred("fastlsprof._os.terminal")
    views = deferred("fastlsprof._output.text.views")


class RecordedTime:
    """From when a recorder was first enabled until it was last disabled, by time.time()."""

    _since = _until = 0.0  # 0 until then

    def start(self) -> None:
        self._since = self._since or time.time()

    def stop(self) -> None:
        self._until = time.time()

    def read(self, is_running: bool, clear: bool) -> Info:
        """An Info with only `started` and `duration`. To clear is to start anew from its end."""
        since, until = self._since, time.time() if is_running else self._until
        if clear:
            self._since = until if is_running else 0.0
        return Info(started=since, duration=max(until - since, 0.0)) if since else Info()


class Recorder(ABC):
    stats: dict[Any, Any]

    @abstractmethod
    def enable(self) -> None: ...

    @abstractmethod
    def disable(self) -> None: ...

    @abstractmethod
    def clear(self) -> None: ...

    @abstractmethod
    def recording(self, clear: bool = False) -> Recording: ...

    def __enter__(self) -> Self:
        self.enable()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.disable()

    def runcall(self, func: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Record one call and return its result."""
        with self:
            return func(*args, **kwargs)

    def create_stats(self) -> None:
        """Stop recording and set `stats`, as pstats.Stats expects."""
        self.disable()
        self.stats = marshal.loads(pstats_table(self.recording()._data))

    def dump_stats(self, file: AnyPath) -> None:
        """Stop recording and write a pstats file. An existing file is replaced atomically."""
        self.disable()
        self.recording().save(file, "pstats")

    def print_stats(self, sort: str | int | tuple[str | int, ...] = -1) -> None:
        """Stop recording and print the flat view, ordered by a pstats key."""
        self.disable()
        key = sort[0] if isinstance(sort, tuple) else sort
        order = None if key == -1 else str(key)  # -1 is the default, not a wish for pstats' order
        width, color = terminal.terminal_style(sys.stdout)
        text = views.render(self.recording()._data, "flat", sort=order, width=width, color=color)
        print(terminal.encodable(text, sys.stdout), end="")
