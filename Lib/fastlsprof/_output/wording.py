"""The words and units in which every output gives a profile's values."""

from collections.abc import Callable
from typing import NamedTuple

from fastlsprof._model.data import ALL_IDLE, SCOPES, TICKS, Info, ProfileData
from fastlsprof._model.metrics import BYTES, TIME, Metric
from fastlsprof._model.names import clean
from fastlsprof._model.symbols import OVERHEAD

ESTIMATE = "~"
ESTIMATES = (
    f"{ESTIMATE} marks an estimate: a function's time is shared among its callers by their calls."
)
NO_TREE = "this profile has no call tree: record one with fastlsprof --tree or Profile(tree=True)"
# The page says this in plain text, since a search cannot see into its compressed data.
SOURCE_NOTICE = "<!-- This page holds source code of the functions that it shows. -->"
NO_LINES = (
    "this profile has no lines: record one with fastlsprof --lines or --sample,"
    " Profile(lines=True) or Sampler()"
)
HOW_TO_ADD_SCOPES = (
    'Mark code with fastlsprof.scope("name"), in a with statement or as a decorator.'
)


class Wording(NamedTuple):
    noun: str  # what the profile counts
    row: str  # what a row of the function table is
    kind: str  # what the amounts are, if that is not plain time
    basis: str  # how the values came about, if they are not exact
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


def exceeds_latency(profile: ProfileData) -> bool:
    """Whether the profile is of a request whose threads or tasks add up to more than it took."""
    return 0 < profile.info.latency < profile.total_time and len(profile.threads) > 1


def program_time(profile: ProfileData) -> float:
    """What every share is a share of: all self time, except for the cost of recording.

    A request's wait for a thread that works for it would count twice, so its latency is the limit.
    """
    functions = profile.whole.functions
    rows = zip(functions.symbol, functions.self_time, strict=True)
    total = sum(time for symbol, time in rows if symbol != OVERHEAD)
    return min(total, profile.info.latency) if exceeds_latency(profile) else total


def why_no_tree(info: Info) -> str:
    if info.by_line and not info.sampled:
        return "exact lines have no call tree: show it by function, or use the source view"
    if info.kind == SCOPES:
        return "this profile of scopes has lost its tree, as by merging with one that has none"
    return "a tscprof dump has no call tree, only callers" if info.kind == TICKS else NO_TREE


def wording_of(info: Info) -> Wording:
    words = _by_kind(info)
    if any(note.code == ALL_IDLE for note in info.notes):
        return words._replace(all_idle=True, advice="To see them, leave out --no-idle.")
    return words


def _by_kind(info: Info) -> Wording:
    row = "line" if info.by_line else "function"
    kind = "CPU time" if info.clock == "cpu" else ""
    if info.kind == SCOPES:
        return Wording("call", "scope", kind, "", HOW_TO_ADD_SCOPES, "scope")
    if not info.sampled:
        return Wording("hit" if info.by_line else "call", row, kind, "", "")
    every = f"{info.interval:.4g} s" if info.interval >= 1 else f"{info.interval * 1e3:.4g} ms"
    clock = {"wall": " of wall time", "cpu": " of CPU time"}.get(info.clock, "")
    advice = "Run longer, or shorten the interval."
    return Wording("sample", row, kind, f"one sample every {every}{clock}", advice)


Amount = Callable[[float], str]


def duration(seconds: float) -> str:
    """A time as three digits and a unit."""
    if seconds < 0:  # a timer of the user's may run backwards
        return "-" + duration(-seconds)
    if seconds < 999.5e-9:
        return f"{seconds * 1e9:.0f} ns" if seconds else "0 s"
    if seconds < 999.5e-6:
        value, unit = seconds * 1e6, "µs"
    elif seconds < 999.5e-3:
        value, unit = seconds * 1e3, "ms"
    elif seconds < 1e7:
        value, unit = seconds, "s"
    else:
        return f"{seconds:.1e} s"
    if value < 9.995:
        return f"{value:.2f} {unit}"
    return f"{value:.1f} {unit}" if value < 99.95 else f"{value:,.0f} {unit}"


def ticks(number: float) -> str:
    digits = f"{number:,.0f}" if 99.95 <= abs(number) < 1e15 else f"{number:.3g}"
    return f"{digits} tick{'' if digits == '1' else 's'}"


def amounts(info: Info) -> tuple[Amount, Amount]:
    """How to write a profile's self times, and how its totals and the times of its edges."""
    plain: Amount = ticks if info.unit == TICKS else duration
    return plain, (lambda time: ESTIMATE + plain(time)) if info.kind == TICKS else plain


def signed(amount: Amount, change: float) -> str:
    return ("+" if change > 0 else "") + amount(change)


def share(part: float, whole: float) -> float:
    return part / whole if whole > 0 else 0.0


def percent(fraction: float) -> str:
    return f"{fraction:.1%}" if abs(fraction) < 0.9995 else f"{fraction:.0%}"


def with_share(time: float, whole: float, amount: Amount = duration) -> str:
    return f"{amount(time)} ({percent(share(time, whole))})"


def growth(old: float, new: float) -> str:
    """A percentage, or a factor where that would be long. Nothing if there is no base."""
    if old <= 0:
        return ""
    if new >= 10 * old:
        return f"{new / old:,.0f}x" if new < 1e6 * old else f"{new / old:.0e}x"
    return ("+" if new > old else "") + percent(new / old - 1)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def left_out(number: int, noun: str) -> str:
    return f"The limit left out {counted(number, noun)}." if number else ""


def amount_of(metric: Metric, value: float) -> str:
    if metric.unit != BYTES:
        return duration(value) if metric.unit == TIME else f"{value:,}"
    step = min(max(len(f"{abs(value):.0f}") - 1, 0) // 3, 4)
    return f"{value / 1000**step:,.{int(step > 0)}f} {('B', 'kB', 'MB', 'GB', 'TB')[step]}"


def about_timeline(profile: ProfileData) -> str:
    """A sentence on what the timeline holds. The profile must have one."""
    scopes = sum(each.spans.size for each in profile.timeline if each.has_scopes)
    kept = counted(sum(each.spans.size for each in profile.timeline) - scopes, "call")
    if scopes:
        kept += f" and {counted(scopes, 'scope')}"
    if not (threshold := profile.info.threshold):
        return f"The timeline has {kept}: none was too short to keep."
    return f"The timeline has {kept}: all that took over {duration(threshold)}."


def notes_of(profile: ProfileData) -> list[str]:
    return [clean(note.text) for note in profile.info.notes]
