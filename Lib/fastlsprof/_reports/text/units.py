"""Figures as people read them."""

from collections.abc import Callable

from fastlsprof._model.data import TICKS, Info
from fastlsprof._reports.measures import ESTIMATE

Amount = Callable[[float], str]


def duration(seconds: float) -> str:
    """Three digits and a unit."""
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
