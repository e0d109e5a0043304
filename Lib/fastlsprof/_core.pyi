from collections.abc import Callable, Sequence
from types import CodeType, FrameType
from typing import (
    Any,
    Final,
    Literal,
    NamedTuple,
    Self,
    SupportsFloat,
    SupportsIndex,
    TypeAlias,
    TypedDict,
    TypeVar,
    final,
    type_check_only,
)

from typing_extensions import disjoint_base

c_api: object
DOUBLE_TIMER_PRECISION: Final[float]
SEPARATE_TRACKS: Final[int]
OTHER_TRACKS: Final[int]

_F = TypeVar("_F", bound=Callable[..., Any])

# What the recorders hand over. A table has the bytes of each column that _model.tables gives it.
_Table: TypeAlias = tuple[bytes, ...]
# Each function's code, the tables of functions and edges, the thread's number and name, a column
# with a key for each function, the tree, the hits of lines and their calls.
_CallTrack: TypeAlias = tuple[
    list[Any], _Table, _Table, int, str | None, _Table, _Table | None, _Table | None, _Table | None
]
# Each region's subtract and its counts of two faults; its name, layer and phase, each ending in a
# NUL; each thread's number, name and tree; and whether memory ran out.
_Marks: TypeAlias = tuple[_Table, bytes, list[tuple[int, bytes, _Table]], bool]
# Each function's key, kind and description; each thread's number, native id and stacks (parent,
# function, line, captures, samples); the samples without room, unreadable, and late; and whether
# the program took the signal.
_Samples: TypeAlias = tuple[
    list[tuple[int, int, Any]], list[tuple[int, int, _Table]], int, int, int, int
]

@type_check_only
class _Settings(TypedDict):
    clock: str
    max_nodes: int
    awaits: bool
    tree: bool
    unseen: int
    hid_builtins: bool
    costs: Any
    judge: Any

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

def set_callback(function: _F, /) -> _F: ...
def thread_name() -> str | None: ...

# Arithmetic on columns, which _model.columns describes.
def add_up(values_and_places: tuple[object, object], size: int, /) -> bytes: ...
def number(keys: tuple[object, ...], nested: bool, /) -> tuple[bytes, _Table]: ...
def outermost(parents_and_keys: tuple[object, object], key_count: int, /) -> bytes: ...

# The least value, the greatest, and the sum of the magnitudes.
def bounds(column: tuple[object], /) -> tuple[float, float, float]: ...

# Between 64-bit integers and signed little-endian ones, of as few bytes as hold them all.
def narrow(column: tuple[object], /) -> bytes: ...
def widen(data: bytes | memoryview, size: int, /) -> bytes: ...

# A function whose label is None is left out.
def marshal_pstats(
    labels: tuple[object, ...], functions: Sequence[object], edges: Sequence[object], /
) -> bytes: ...
def slow_events() -> int: ...
def intercept(builtin: object, before: Callable[..., object], /) -> Callable[..., object]: ...
def call_unseen(function: Callable[..., object], /, *arguments: object) -> object: ...
def shared_page() -> memoryview: ...
def dies_with_parent() -> bool: ...
def delay_death_with_parent(signal: int, seconds: int, /) -> None: ...
def limit_sigterm_delay(seconds: int, /) -> None: ...
def restart_sigterm_countdown(seconds: int, /) -> None: ...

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
        compensate: bool = False,
        time_unit: float | None = None,
        only: object = None,
        lines: bool = False,
        gc: bool = False,
        context: bool = False,
    ) -> None: ...
    def __call__(self, frame: FrameType, event: str, arg: object, /) -> None: ...
    def enable(self, subcalls: bool = True, builtins: bool = True) -> None: ...
    def disable(self) -> None: ...
    def clear(self) -> None: ...
    def getstats(self) -> list[profiler_entry]: ...
    @property
    def _in_trace_function(self) -> bool: ...
    def _stats(self) -> dict[Any, Any]: ...
    def recording(self, clear: bool = False) -> Any: ...  # a Recording

@final
class CollectorWatch:  # on Linux only
    def __new__(cls) -> Self: ...
    def __call__(self, phase: str, info: dict[str, int], /) -> None: ...
    def is_collecting(self) -> bool: ...

@final
class Sampler:  # on Linux only
    def __new__(
        cls,
        interval_ns: int,
        capacity: int,
        cpu_clock: bool,
        native: int,
        collector: CollectorWatch,
        /,
    ) -> Self: ...
    def start(self) -> None: ...
    def resume(self) -> None: ...
    def aim(self, target: _Target, /) -> None: ...
    def signal_is_free(self) -> bool: ...
    def jit_is_on(self) -> bool: ...
    def watch_this_thread_only(self) -> None: ...
    def stop(self) -> None: ...
    def clear(self) -> None: ...
    def native_thread_ids(self) -> set[int]: ...
    def export(self) -> _Samples: ...
    def take(self) -> _Samples: ...

# Another process: its id, and the addresses of its interpreter, its code type and its str type.
_Target: TypeAlias = tuple[int, int, int, int]

def remote_offsets() -> dict[str, int]: ...  # these four on Linux only
def remote_layout_agrees(start_of_runtime: bytes, /) -> bool: ...
def remote_text(memory_file: int, text_type: int, address: int, /) -> str | None: ...
def remote_stacks(target: _Target, capacity: int, /) -> _Samples: ...  # one sample of each thread

@final
class scope:
    def __new__(
        cls,
        name: str,
        *,
        layer: str | None = None,
        phase: str | None = None,
        subtract: bool = False,
    ) -> Self: ...
    def __call__(self, function: _F, /) -> _F: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exc_info: object) -> None: ...
    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, object]]: ...
    def switch(self, phase: str | None) -> None: ...
    def _pause(self) -> bytes: ...
    def _resume(self, paused: bytes, /) -> None: ...

@final
class ScopedFunction:
    def __new__(cls, region: scope, function: Callable[..., Any], /) -> Self: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __get__(self, instance: object, owner: type | None = None, /) -> Any: ...

def scopes_start(max_nodes: int, manual_clock: bool, /) -> None: ...
def scopes_read(stop: bool, /) -> _Marks: ...
def scopes_take() -> _Marks: ...
def scopes_clear() -> None: ...
def scopes_set_time(ticks: int, /) -> None: ...
def scopes_measure_cost() -> tuple[float, float]: ...
