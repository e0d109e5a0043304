"""What a recording's count is called and what its amounts are, for every report and export."""

from typing import NamedTuple

from ._tables import Info


class Measure(NamedTuple):
    noun: str  # what one of `calls` is
    row: str  # what a row of the function table is
    kind: str  # what the amounts are, if that is not plain time
    basis: str  # how the figures came about, if they are not exact
    advice: str  # for an empty recording

    @property
    def counts(self) -> str:
        return self.noun + "s"

    @property
    def nothing(self) -> str:
        return f"no {self.counts} were recorded"


def measure_of(info: Info) -> Measure:
    row = "line" if info.by_line else "function"
    kind = "CPU time" if info.clock == "cpu" else ""
    if not info.interval:
        return Measure("call", row, kind, "", "")
    every = f"{info.interval:.4g} s" if info.interval >= 1 else f"{info.interval * 1e3:.4g} ms"
    clock = {"wall": " of wall time", "cpu": " of CPU time"}.get(info.clock, "")
    advice = "Run longer, or shorten the interval."
    return Measure("sample", row, kind, f"one sample every {every}{clock}", advice)
