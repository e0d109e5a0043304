"""What a profile's count is called and what its amounts are, for every report and export."""

from typing import NamedTuple

from fastlsprof._model.data import ALL_IDLE, SAMPLED, SCOPES, TICKS, Info
from fastlsprof._model.symbols import OVERHEAD
from fastlsprof._model.tables import FunctionTable

ESTIMATE = "~"
ESTIMATES = (
    f"{ESTIMATE} marks an estimate: a function's time is shared among its callers by their calls."
)
NO_TREE = "this profile has no call tree: record one with fastlsprof --tree or Profile(tree=True)"
NO_LINES = (
    "this profile has no lines: record one with fastlsprof --lines or --sample,"
    " Profile(lines=True) or Sampler()"
)
HOW_TO_MARK = 'Mark a region with fastlsprof.scope("name"), in a with statement or as a decorator.'


class Measure(NamedTuple):
    noun: str  # what one of `calls` is
    row: str  # what a row of the function table is
    kind: str  # what the amounts are, if that is not plain time
    basis: str  # how the figures came about, if they are not exact
    advice: str  # for an empty profile
    subject: str = "function"  # the title of the column of names
    all_idle: bool = False

    @property
    def counts(self) -> str:
        return self.noun + "s"

    @property
    def nothing(self) -> str:
        if self.all_idle:
            return "only idle waits were recorded"
        return f"no {'scopes' if self.row == 'scope' else self.counts} were recorded"


def program_time(functions: FunctionTable) -> float:
    """What every share is a share of: all self time, except for the cost of recording."""
    rows = zip(functions.symbol, functions.self_time, strict=True)
    return sum(time for symbol, time in rows if symbol != OVERHEAD)


def why_no_tree(info: Info) -> str:
    if info.by_line and info.kind != SAMPLED:
        return "exact lines have no call tree: show it by function, or use the source view"
    if info.kind == SCOPES:
        return "this profile of scopes has lost its tree, as by merging with one that has none"
    return "a tscprof dump has no call tree, only callers" if info.kind == TICKS else NO_TREE


def measure_of(info: Info) -> Measure:
    measure = _by_kind(info)
    if any(note.code == ALL_IDLE for note in info.notes):
        return measure._replace(all_idle=True, advice="To see them, leave out --no-idle.")
    return measure


def _by_kind(info: Info) -> Measure:
    row = "line" if info.by_line else "function"
    kind = "CPU time" if info.clock == "cpu" else ""
    if info.kind == SCOPES:
        return Measure("call", "scope", kind, "", HOW_TO_MARK, "scope")
    if info.kind != SAMPLED:
        return Measure("hit" if info.by_line else "call", row, kind, "", "")
    every = f"{info.interval:.4g} s" if info.interval >= 1 else f"{info.interval * 1e3:.4g} ms"
    clock = {"wall": " of wall time", "cpu": " of CPU time"}.get(info.clock, "")
    advice = "Run longer, or shorten the interval."
    return Measure("sample", row, kind, f"one sample every {every}{clock}", advice)
