from collections.abc import Callable
from types import CodeType, FrameType
from typing import (
    Final,
    Literal,
    NamedTuple,
    Self,
    SupportsFloat,
    SupportsIndex,
    final,
    type_check_only,
)

from typing_extensions import disjoint_base

from ._recording import Recording

DOUBLE_TIMER_PRECISION: Final[float]

@type_check_only
class profiler_subentry(NamedTuple):
    code: CodeType | str
    callcount: int
    reccallcount: int
    totaltime: float
    inlinetime: float

@type_check_only
class profiler_entry(NamedTuple):
    code: CodeType | str
    callcount: int
    reccallcount: int
    totaltime: float
    inlinetime: float
    calls: list[profiler_subentry] | None

def entry_types() -> tuple[type[profiler_entry], type[profiler_subentry]]: ...
def limit_sigterm_delay(seconds: int, /) -> None: ...

@disjoint_base
class Profiler:
    def __init__(
        self,
        timer: Callable[[], SupportsFloat | SupportsIndex] | None = None,
        timeunit: float | None = 0.0,
        subcalls: bool = True,
        builtins: bool = True,
        *,
        threads: Literal["current", "all"] | None = None,
        hook: Literal["setprofile", "monitoring"] | None = None,
        tree: bool = False,
        max_nodes: int = 1_000_000,
        clock: Literal["wall", "cpu"] = "wall",
        awaits: bool = False,
        time_unit: float | None = None,
    ) -> None: ...
    def __call__(self, frame: FrameType, event: str, arg: object, /) -> None: ...
    def enable(self, subcalls: bool = True, builtins: bool = True) -> None: ...
    def disable(self) -> None: ...
    def clear(self) -> None: ...
    def getstats(self) -> list[profiler_entry]: ...
    def recording(self) -> Recording: ...

@final
class Sampler:  # on Linux only
    def __new__(cls, interval_ns: int, capacity: int, cpu_clock: bool, native: int, /) -> Self: ...
    def start(self) -> None: ...
    def resume(self) -> None: ...
    def signal_is_free(self) -> bool: ...
    def watch_this_thread_only(self) -> None: ...
    def stop(self) -> None: ...
    def clear(self) -> None: ...
    def native_thread_ids(self) -> set[int]: ...
    def export(self) -> tuple[bytes, bytes, bytes, int, int, int, bool]: ...
