"""tscprof dumps: calls and ticks for each address of a C program, and then who called whom.

Totals are estimates: every call of a function is taken to cost the same. Calls within a cycle have
no caller to be charged to, so their cost is shared among the calls that enter the cycle.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from fastlsprof._model.data import ALL_TRACKS, SECONDS, TICKS, Info, Note, ProfileData
from fastlsprof._model.symbols import DUMP_FILE, Symbol
from fastlsprof._model.tables import CALLS_AND_TIMES, EdgeTable, FunctionTable
from fastlsprof._model.tracks import Track, TrackId
from fastlsprof._os.elf import ElfFunctions

from .text import bad_line, quoted

MAX_CALLS = 2**58  # in a whole dump
MIN_RATE, MAX_RATE = 1e-6, 1e18

_ADDRESS, _NUMBER = r"(?:0[xX])?([0-9a-fA-F]{1,16})", r"([0-9]{1,20})"
_FUNCTION = re.compile(rf"{_ADDRESS}\s+{_NUMBER}\s+{_NUMBER}")
_CALLER = re.compile(_ADDRESS)
_CALLEE = re.compile(rf"{_ADDRESS}\s+{_NUMBER}")

Lines = Iterator[tuple[int, str]]


def recognises(head: str) -> bool:
    """A few lines are tried, so that a bad first one is reported by its number."""
    lines = filter(None, map(str.strip, head.split("\n")))
    return any(map(_FUNCTION.fullmatch, islice(lines, 5)))


def symbols_of(executable: str) -> ElfFunctions:
    """Raises OSError or ValueError for a file that cannot be the program."""
    os.stat(executable)
    if os.path.isfile(executable):
        with open(executable, "rb") as file:
            if file.read(6) == b"\x7fELF\x02\x01":
                return ElfFunctions(executable)
    raise ValueError(f"cannot take names from {executable!r}: not a 64-bit little-endian ELF file")


def check_rate(rate: float) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise ValueError(
            f"the tick rate must be from {MIN_RATE:g} to {MAX_RATE:g} ticks a second, not {rate!r}"
        )


def read(lines: Lines, elf: ElfFunctions | None = None, rate: float | None = None) -> ProfileData:
    dump = _Dump(elf)
    notes = []
    if dump.read_functions(lines):
        dump.read_calls(lines)
    else:
        notes.append(Note("damaged", "The dump ends before its callers, so it may be cut short."))
    rows = range(len(dump.symbols))
    calls, times = [dump.calls[row] for row in rows], [dump.ticks[r] / (rate or 1) for r in rows]
    functions, edges, in_cycles = _estimate(dump.symbols, calls, times, dump.pairs)
    if in_cycles:
        text = (
            "{largest} functions call each other in cycles. The time spent going round a"
            " cycle is shared among the calls that enter it."
        )
        notes.append(Note("cycles", text, in_cycles))
    notes += [Note("no-names", text) for text in dump.notes_on_names()]
    info = Info(TICKS, notes=tuple(notes), unit=SECONDS if rate else TICKS)
    return ProfileData([Track(TrackId(ALL_TRACKS), functions, edges)], info)


class _Dump:
    """Lines about the same function, or the same pair, add up."""

    def __init__(self, elf: ElfFunctions | None) -> None:
        self.symbols: list[Symbol] = []
        self.calls, self.ticks = Counter[int](), Counter[int]()
        self.pairs = Counter[tuple[int, int]]()
        self._elf = elf
        self._rows: dict[int, int] = {}  # by address
        self._named = self._all_calls = 0

    def read_functions(self, lines: Lines) -> bool:
        """Return whether a line of hyphens ended the section."""
        for number, line in lines:
            if line.lstrip().startswith("-"):
                return True
            address, calls, ticks = _fields(_FUNCTION, "an address, calls and ticks", number, line)
            row = self._row(address)
            self.calls[row] += self._count(number, calls)
            self.ticks[row] += int(ticks)
        return False

    def read_calls(self, lines: Lines) -> None:
        caller = None
        for number, line in lines:
            if line.lstrip().startswith("-"):
                caller = None
            elif not line[0].isspace():
                wanted = "a caller's address alone, or an indented callee"
                caller = self._row(*_fields(_CALLER, wanted, number, line))
            else:
                address, calls = _fields(_CALLEE, "a callee's address and its calls", number, line)
                if caller is None:
                    raise bad_line(number, "a callee comes before any caller")
                self.pairs[caller, self._row(address)] += self._count(number, calls)

    def notes_on_names(self) -> Iterable[str]:
        if self._elf is None:
            yield "For names in place of addresses, give the executable with --symbols or symbols=."
        elif not self._named:
            yield (
                "No address has a name. The executable may be stripped, or another build, or"
                " position-independent: link it with -no-pie."
            )

    def _count(self, number: int, digits: str) -> int:
        self._all_calls += int(digits)
        if self._all_calls > MAX_CALLS:
            raise bad_line(number, f"the calls add up to more than the limit of {MAX_CALLS:,}")
        return int(digits)

    def _row(self, digits: str) -> int:
        address = int(digits, 16)
        if address not in self._rows:
            start, name = self._elf.function_at(address) if self._elf else (0, None)
            if not name:
                start = address
            if start not in self._rows:
                self._rows[start] = len(self.symbols)
                self._named += bool(name)
                shown, variant = (name, hex(start)) if name else (hex(start), "")
                self.symbols.append(Symbol(shown, DUMP_FILE, 0, shown, variant))
            self._rows[address] = self._rows[start]
        return self._rows[address]


def _fields(pattern: re.Pattern[str], wanted: str, number: int, line: str) -> tuple[str, ...]:
    if match := pattern.fullmatch(line.strip()):
        return match.groups()
    raise bad_line(number, f"expected {wanted}, but found {quoted(line)}")


def _estimate(
    symbols: Sequence[Symbol],
    counts: Sequence[int],
    self_time: Sequence[float],
    pairs: Mapping[tuple[int, int], int],
) -> tuple[FunctionTable, EdgeTable, int]:
    """Estimate totals and edges. Return the tables, and how many functions are in cycles."""
    callees: list[list[int]] = [[] for _ in symbols]
    received = [0] * len(symbols)
    for (caller, callee), count in pairs.items():
        received[callee] += count
        if count:
            callees[caller].append(callee)
    calls = list(map(max, counts, received))  # or the shares could add up to more than the whole

    total = list(self_time)
    per_inner_call, per_entry = [0.0] * len(symbols), [0.0] * len(symbols)
    group_of, in_cycles = [-1] * len(symbols), 0
    inner = [0] * len(symbols)  # the calls that each function got from its own group
    for number, group in enumerate(_groups(callees)):
        in_cycles += len(group) if len(group) > 1 else 0
        for row in group:
            group_of[row] = number
        for row in group:
            for callee in callees[row]:
                if group_of[callee] == number:
                    inner[callee] += pairs[row, callee]
                else:
                    total[row] += pairs[row, callee] * per_entry[callee]
            per_inner_call[row] = _ratio(total[row], calls[row])
        entries = sum(calls[row] - inner[row] for row in group)
        pool = sum(inner[row] * per_inner_call[row] for row in group)
        for row in group:
            per_entry[row] = per_inner_call[row] + _ratio(pool, entries)
            of_others = max(0.0, pool - inner[row] * per_inner_call[row])
            total[row] += of_others * _ratio(calls[row] - inner[row], entries)

    def cost(caller: int, callee: int) -> float:
        return (per_inner_call if group_of[caller] == group_of[callee] else per_entry)[callee]

    outermost = (count - pairs.get((row, row), 0) for row, count in enumerate(calls))
    rows = zip(symbols, calls, outermost, self_time, total, strict=True)
    functions = FunctionTable.from_rows(CALLS_AND_TIMES, rows)
    edges = EdgeTable.from_rows(
        CALLS_AND_TIMES,
        (
            (caller, row, n, n, self_time[row] * _ratio(n, calls[row]), n * cost(caller, row))
            for (caller, row), n in pairs.items()
        ),
    )
    return functions, edges, in_cycles


def _ratio(part: float, whole: int) -> float:
    return part / whole if whole else 0.0


def _groups(callees: Sequence[Sequence[int]]) -> Iterator[list[int]]:
    """The strongly connected components, callees first: Tarjan's method, without recursion."""
    finished = len(callees) + 1
    lowest = [0] * len(callees)  # the lowest place on `pending`, from 1, that each one reaches
    pending: list[int] = []
    path: list[tuple[int, int, Iterator[int]]] = []

    def enter(row: int) -> None:
        pending.append(row)
        lowest[row] = len(pending)
        path.append((row, len(pending), iter(callees[row])))

    for start in range(len(callees)):
        if not lowest[start]:
            enter(start)
        while path:
            row, place, rest = path[-1]
            if (unseen := next((c for c in rest if not lowest[c]), None)) is not None:
                enter(unseen)
                continue
            path.pop()
            lowest[row] = min([place, *(lowest[callee] for callee in callees[row])])
            if lowest[row] == place:
                group = pending[place - 1 :]
                del pending[place - 1 :]
                for each in group:
                    lowest[each] = finished
                yield group
