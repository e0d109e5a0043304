"""The source view: the heaviest functions, with values beside their lines."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from fastlsprof._model.data import Info, ProfileData
from fastlsprof._model.lines import has_lines, line_tables
from fastlsprof._model.names import Label, clean, labels_for
from fastlsprof._model.origins import is_library, module_of
from fastlsprof._model.symbols import GARBAGE_COLLECTION, Symbol
from fastlsprof._model.tracks import Track
from fastlsprof._os.terminal import BOLD, DIM, PLAIN, YELLOW, Style, keep_end, width_of
from fastlsprof._output.extents import extent_of, indentation
from fastlsprof._output.sources import Sources, Text, is_own
from fastlsprof._output.wording import (
    NO_LINES,
    counted,
    duration,
    program_time,
    with_share,
    wording_of,
)

from .heading import heading
from .table import GAP, RECURSIVE, Column, Layout, percent_column

HEADINGS = {
    "self": "by self time with libraries",
    "total": "by total time",
    "calls": "by {}",
    "name": "by name",
    "file": "by file",
}

SMALL = 0.01  # Without a limit, a function below this share of the program's time is not listed.
WARM, HOT = 0.01, 0.05  # By these shares of its function, a line is shown, and shown with callees.
CALLEES = 3  # for each line
CONTEXT = 2  # lines before and after a warm one
SHORT = 12  # lines of a function that is shown whole
SHORTEST_GAP = 3
NAME_ROOM = 16  # characters that a callee keeps, whatever its values need
WIDEST = 160  # characters of a line, where the output has no width


class Call(NamedTuple):
    time: float
    calls: int
    callee: int


class Line(NamedTuple):
    hits: int
    time: float
    calls: list[Call]


class Row(NamedTuple):
    number: str
    text: str
    hits: int | None = None
    time: float | None = None
    tint: str = DIM
    tails: Sequence[str] = ()  # the first that fits stays whole where the text is cut


def orders() -> list[str]:
    return list(HEADINGS)


def lines(profile: ProfileData, order: str, limit: int | None, style: Style) -> Iterator[str]:
    track, words = profile.whole, wording_of(profile.info)
    functions, sampled = track.functions, profile.info.sampled
    if functions.symbol and profile.info.by_line:
        raise ValueError("the source view needs a profile of functions, not one split into lines")
    if functions.symbol and not has_lines(track):
        raise ValueError(NO_LINES)
    yield from heading(profile, HEADINGS[order].format(words.counts), style)
    if not functions.symbol:
        return
    values = _lines_of_functions(track)
    if sampled:
        own = {f: each for f, each in values.items() if is_own(functions.symbol[f], profile.info)}
        values = own or values
    if not values:
        yield from style.prose("None of the functions that ran has lines.", YELLOW)
        return
    labels, whole = labels_for(functions.symbol, profile.info.folders), program_time(profile)
    shown, left_out = _functions_to_list(profile, list(values), labels, order, limit)
    sources = Sources(profile.info)

    def name_of(row: int) -> str:
        return _called_name(functions.symbol[row], labels[row], profile.info)

    texts = [sources.text_of(functions.symbol[f].file) for f in shown]
    listings = [
        list(_listing(functions.symbol[f], values[f], text, name_of, words.noun, whole))
        for f, text in zip(shown, texts, strict=True)
    ]
    rows = [row for listing in listings for row in listing]
    counts = ["" if row.hits is None else f"{row.hits:,}" for row in rows]
    table = Layout(
        [
            Column("samples" if sampled else "hits", counts, 1),
            Column("time", ["" if row.time is None else duration(row.time) for row in rows], 0),
            percent_column([row.time for row in rows], whole, 2),
            Column("line", [row.number for row in rows], 0, [DIM] * len(rows)),
        ],
        style,
        "",
    )
    cells = iter(table.values)
    for function, text, listing in zip(shown, texts, listings, strict=True):
        time, calls = functions.total_time[function], functions.count[function]
        facts = f"{with_share(time, whole)} in {counted(calls, words.noun)}"
        if calls != functions.primitive_count[function]:
            facts += f" {RECURSIVE}"
        yield ""
        yield from _title(labels[function], facts, style)
        if text.problem:
            yield from style.prose(f"No source: {text.problem}.", YELLOW)
        yield table.header.replace(f"line{GAP}", "line")
        for row in listing:
            yield (next(cells) + _fitted(row, min(table.room, WIDEST), style)).rstrip()
    yield from table.footnotes(left_out, _about_collections(track, whole))


def _about_collections(track: Track, whole: float) -> str:
    """A sentence on all garbage collection, since one inside a library shows beside no line."""
    functions = track.functions
    if GARBAGE_COLLECTION not in functions.symbol:
        return ""
    time = functions.total_time[functions.symbol.index(GARBAGE_COLLECTION)]
    return f"Garbage collection took {with_share(time, whole)} in all."


def _lines_of_functions(track: Track) -> dict[int, dict[int, Line]]:
    hits, line_calls = line_tables(track)
    values = defaultdict[int, dict[int, Line]](dict)
    for function, number, count, time in hits.counts_and("total_time"):
        if number > 0:
            values[function][number] = Line(count, time, [])
    for function, number, callee, count, time in line_calls.counts_and("total_time"):
        if number in values.get(function, ()):
            values[function][number].calls.append(Call(time, count, callee))
    return values


def _functions_to_list(
    profile: ProfileData,
    candidates: list[int],
    labels: Sequence[Label],
    order: str,
    limit: int | None,
) -> tuple[list[int], str]:
    """The functions to list, and a sentence on the rest."""
    track = profile.whole
    functions, whole = track.functions, program_time(profile)
    own_times = _self_times_with_libraries(track, candidates)
    times = functions.total_time if order == "total" else own_times
    rows = sorted(candidates, key=lambda row: (labels[row].name.casefold(), labels[row]))
    if order == "file":
        rows.sort(key=lambda row: (functions.symbol[row].file, functions.symbol[row].line))
    elif order != "name":
        rows.sort(key=(functions.count if order == "calls" else times).__getitem__, reverse=True)
    least = min(SMALL * whole, max(times[row] for row in rows))
    shown = rows[:limit] if limit else [row for row in rows if times[row] >= least]
    if len(shown) == len(rows):
        return shown, ""
    time = sum(own_times[row] for row in set(rows) - set(shown))
    rest = counted(len(rows) - len(shown), "function")
    amount = f"with {with_share(time, whole)}"
    if limit:
        return shown, f"The limit left out {rest}, {amount}."
    return shown, f"Left out: {rest} under {SMALL:.0%}, {amount}. For more, give -n N or limit=N."


def _self_times_with_libraries(track: Track, candidates: list[int]) -> Mapping[int, float]:
    """The time that shows in a function's listing and in none further down."""
    times = dict.fromkeys(candidates, 0.0)
    if (tree := track.lines) is not None:
        nearest: list[int] = []
        for parent, function, time in zip(tree.parent, tree.function, tree.self_time, strict=True):
            nearest.append(function if function in times or parent < 0 else nearest[parent])
            if nearest[-1] in times:
                times[nearest[-1]] += time
        return times
    for function in candidates:
        times[function] = track.functions.self_time[function]
    edges = track.edges
    for caller, callee, time in zip(edges.caller, edges.callee, edges.self_time, strict=True):
        if caller in times and callee not in times:
            times[caller] += time
    return times


def _listing(
    symbol: Symbol,
    values: Mapping[int, Line],
    text: Text,
    name_of: Callable[[int], str],
    noun: str,
    whole: float,
) -> Iterator[Row]:
    total = sum(line.time for line in values.values())
    warm = {number for number, line in values.items() if line.time >= WARM * total}
    warm.update(sorted(values, key=lambda number: values[number].time)[-1:])
    numbers: Sequence[int] = sorted(values)
    wanted = set(warm)
    if numbers[-1] <= len(text.lines):
        numbers, definition = extent_of(symbol, numbers, text)
        if definition:  # beside a module's lines are the insides of its functions
            wanted.update(n + step for n in warm for step in range(-CONTEXT, CONTEXT + 1))
            wanted.add(definition)
    if len(numbers) <= SHORT:
        wanted.update(numbers)
    stretches = [(keep, list(run)) for keep, run in groupby(numbers, wanted.__contains__)]
    stretches = [(keep or len(run) < SHORTEST_GAP, run) for keep, run in stretches]
    source = {number: text.line(number) for keep, run in stretches if keep for number in run}
    margin = min((indentation(line) for line in source.values() if line), default=0)
    for keep, run in stretches:
        if not keep:
            times = [values[number].time for number in run if number in values]
            yield Row("⋮", counted(len(run), "line"), time=sum(times) if times else None)
            continue
        for number in run:
            code = source[number][margin:]
            if (line := values.get(number)) is None:
                yield Row(str(number), code)
                continue
            hot = line.time >= max(HOT * total, SMALL * whole) or line.time >= total / 2
            yield Row(str(number), code, line.hits, line.time, BOLD if hot else PLAIN)
            if hot:
                yield from _callees(line, " " * indentation(code), name_of, noun)


def _callees(line: Line, indent: str, name_of: Callable[[int], str], noun: str) -> Iterator[Row]:
    for time, calls, callee in sorted(line.calls, reverse=True)[:CALLEES]:
        if time >= HOT * line.time:
            brief = GAP + duration(time)
            tails = f"{brief} in {counted(calls, noun)}", brief
            yield Row("", f"{indent}{GAP}→ {name_of(callee)}", tails=tails)


def _called_name(symbol: Symbol, label: Label, info: Info) -> str:
    """A library's plain function goes by its module too, as in json.dumps."""
    plain = symbol.name.isidentifier() and is_library(symbol.file, info.folders)
    module = module_of(symbol.file, info.folders) if plain else None
    return f"{clean(module)}.{label.name}" if module else label.name


def _title(label: Label, facts: str, style: Style) -> Iterator[str]:
    """A function's name, place and totals, on as few lines as they fit."""
    line, used = list[str](), 0
    for text, tint in (label.name, BOLD), (label.place, DIM), (facts, PLAIN):
        text = keep_end(text, style.width) if style.width else text
        if line and style.width and used + width_of(text) > style.width:
            yield GAP.join(line)
            line, used = [], 0
        line.append(style.paint(text, tint))
        used += width_of(text) + len(GAP)
    yield GAP.join(line)


def _fitted(row: Row, room: int, style: Style) -> str:
    """Shorten a row to fit: first its indentation, and then the end of its text."""
    text, room = row.text[: 4 * WIDEST], max(room, 2)
    tail = next((tail for tail in row.tails if len(tail) + NAME_ROOM <= room), "")
    room -= len(tail)
    if width_of(text) > room:
        text = text[max(0, indentation(text) - room // 3) :]
    return style.paint(keep_end(text[::-1], room)[::-1] + tail, row.tint)
