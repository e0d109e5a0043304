"""Two profiles side by side: which function is which, its values in both, and their call trees."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from fastlsprof._model.columns import add_up, integers
from fastlsprof._model.data import ProfileData
from fastlsprof._model.metrics import Metric
from fastlsprof._model.names import Label, display_name, labels_for, path_parts
from fastlsprof._model.origins import Folder, import_path, is_library
from fastlsprof._model.symbols import BUILTIN_FILE, SCOPE_FILE, Symbol
from fastlsprof._model.tables import CALLS_AND_TIMES, ROOT, FunctionTable, TreeTable

Rows = list[int]  # the rows of a function table that count as one function

_OVERRIDE = re.compile(r"<function \S*(\.\w+)")


class Values(NamedTuple):
    """One function's values in one of the profiles. A function may have several rows, or none."""

    functions: FunctionTable
    rows: Rows
    calls: int  # or samples
    self_time: float
    total_time: float

    @property
    def present(self) -> bool:
        return bool(self.rows)

    def of(self, metric: Metric) -> float:
        """The value of any metric, which is 0 if the metric was not recorded."""
        cells = getattr(self.functions, metric.name)
        values = [cells[row] for row in self.rows] if cells else []
        return max(values, default=0) if metric.is_maximum else sum(values)


def _values(functions: FunctionTable, groups: list[Rows]) -> Iterator[Values]:
    """The values of each group of rows."""
    places = integers([0]) * functions.size
    for index, rows in enumerate(groups):
        for row in rows:
            places[row] = index
    columns: list[Any] = [functions.count, functions.self_time, functions.total_time]
    sums = (add_up(cells, places, len(groups)) for cells in columns)
    return map(Values, repeat(functions), groups, *sums)


class Change(NamedTuple):
    symbol: Symbol
    label: Label
    old: Values
    new: Values

    @property
    def time(self) -> float:
        return difference(self.old.self_time, self.new.self_time)

    @property
    def total_time(self) -> float:
        return difference(self.old.total_time, self.new.total_time)

    @property
    def calls(self) -> int:
        return self.new.calls - self.old.calls

    def of(self, metric: Metric) -> float:
        return difference(self.old.of(metric), self.new.of(metric))


class Side(NamedTuple):
    profile: ProfileData
    ids: dict[
        int, int
    ]  # for each row of the profile's function table, the index of the function's change


class Comparison:
    def __init__(self, old: ProfileData, new: ProfileData) -> None:
        if old.info.unit != new.info.unit:
            raise ValueError(
                f"cannot compare {old.info.unit} with {new.info.unit}:"
                " convert the dump first, with fastlsprof report --tick-rate HZ -o FILE"
            )
        self.old, self.new = old, new
        self.exact = not (old.info.sampled or new.info.sampled)
        before, after = old.whole.functions, new.whole.functions
        pairs = match(before.symbol, after.symbol, old.info.folders, new.info.folders)
        moved = {before.symbol[a[0]].file: after.symbol[b[0]].file for a, b in pairs if a and b}
        symbols = []
        for was, now in pairs:
            symbol = after.symbol[now[0]] if now else before.symbol[was[0]]
            if not now:  # Use the file's new name, or both paths would be shown in full.
                symbol = symbol._replace(file=moved.get(symbol.file, symbol.file))
            elif was and symbol.name == symbol.plain_name:  # the old name may be qualified
                symbol = symbol._replace(name=before.symbol[was[0]].name)
            symbols.append(symbol)
        labels = labels_for(symbols, new.info.folders and new.info.folders + old.info.folders)
        olds, news = _values(before, [a for a, _ in pairs]), _values(after, [b for _, b in pairs])
        self.changes = list(map(Change, symbols, labels, olds, news))
        self.sides = (
            Side(old, {row: index for index, (rows, _) in enumerate(pairs) for row in rows}),
            Side(new, {row: index for index, (_, rows) in enumerate(pairs) for row in rows}),
        )


def difference(old: float, new: float) -> float:
    """Sums of the same times in another order differ in their last bits, which is no change."""
    return 0.0 if abs(new - old) <= 1e-12 * abs(old) else new - old


def overlaid_trees(comparison: Comparison) -> tuple[TreeTable, TreeTable] | None:
    """The old and the new call tree, with the same nodes. None if a profile with rows has no tree.

    Their `function` is an index of the comparison's changes, ROOT or TRUNCATED.
    """
    nodes = {(-1, ROOT): 0}
    sides = []
    for profile, ids in comparison.sides:
        tree = profile.whole.tree
        if tree is None and ids:
            return None
        tree = tree or TreeTable.from_rows(CALLS_AND_TIMES, [(-1, ROOT, 0, 0, 0, 0)])
        places = integers([0])
        for _, parent, row in tree.nodes():
            places.append(nodes.setdefault((places[parent], ids.get(row, row)), len(nodes)))
        sides.append((tree, places))
    parents, functions = map(integers, zip(*nodes, strict=True))
    old, new = (
        TreeTable(parent=parents, function=functions, **tree.sums(places, len(nodes)))
        for tree, places in sides
    )
    return old, new


def match(
    old: Sequence[Symbol],
    new: Sequence[Symbol],
    old_folders: Sequence[Folder] = (),
    new_folders: Sequence[Folder] = (),
) -> list[tuple[Rows, Rows]]:
    """Pair up all rows, though files and lines have moved. A lone function pairs with no rows."""
    moved = _match_files(old, new, old_folders, new_folders)
    qualified = all(any(s.name != s.plain_name for s in symbols) for symbols in (old, new))
    before, after = _namesakes(old, moved, qualified), _namesakes(new, {}, qualified)
    _rename_overrides(before, after)
    _rename_overrides(after, before)

    # Functions with a name of their own show how far each stretch of a file has moved.
    shifts = defaultdict(list)
    for key, group in before.items():
        if len(group) == len(after.get(key, ())) == 1:
            was, now = old[group[0][0]], new[after[key][0][0]]
            shifts[was.file].append((was.line, now.line - was.line))
    for known in shifts.values():
        known.sort()

    def expected_line(rows: Rows) -> int:
        symbol = old[rows[0]]
        known = shifts[symbol.file]
        index = bisect_left(known, (symbol.line + 1,))
        return symbol.line + (known[max(index - 1, 0)][1] if known else 0)

    pairs: list[tuple[Rows, Rows]] = []
    for key in before | after:
        olds, news = before.get(key, []), after.get(key, [])
        if len(olds) == len(news):
            pairs += zip(olds, news, strict=True)
            continue
        was_at = [(expected_line(rows), rows) for rows in olds]
        now_at = [(new[rows[0]].line, rows) for rows in news]
        if len(olds) < len(news):
            pairs += _nearest(was_at, now_at)
        else:
            pairs += [(was, now) for now, was in _nearest(now_at, was_at)]
    return pairs


def _nearest(few: list[tuple[int, Rows]], many: list[tuple[int, Rows]]) -> list[tuple[Rows, Rows]]:
    many = sorted(many)
    pairs = []
    for line, rows in few:
        index = bisect_left(many, (line,))
        if index == len(many) or (index and line - many[index - 1][0] < many[index][0] - line):
            index -= 1
        pairs.append((rows, many.pop(index)[1]))
    return pairs + [([], rows) for _, rows in many]


def _namesakes(
    symbols: Sequence[Symbol], moved: dict[str, str], qualified: bool
) -> dict[Hashable, list[Rows]]:
    """Group functions by file and name, in the order of their lines."""
    groups = defaultdict[Hashable, dict[Hashable, Rows]](dict)
    for row, symbol in sorted(enumerate(symbols), key=lambda pair: (pair[1].line, pair[1].variant)):
        if symbol.file == BUILTIN_FILE:
            name = display_name(symbol).partition(" at 0x")[0]  # an address differs between runs
            groups[name].setdefault(0, []).append(row)
        elif symbol.file == SCOPE_FILE:
            groups[symbol.identity][0] = [row]
        elif qualified:
            arguments = symbol.variant if symbol.file == "<string>" else ""
            groups[moved.get(symbol.file, symbol.file), symbol.name, arguments][row] = [row]
        else:  # cProfile's files have one row for all functions of a label
            key = moved.get(symbol.file, symbol.file), symbol.plain_name
            groups[key].setdefault(symbol.line, []).append(row)
    return {key: list(group.values()) for key, group in groups.items()}


def _rename_overrides(one: dict[Hashable, list[Rows]], other: dict[Hashable, list[Rows]]) -> None:
    """cProfile names a C method after an override, if that is the first to call it.

    Such a row is the method of that name which only the other side has, if there is just one.
    """
    for key in [key for key in one if key not in other]:
        if isinstance(key, str) and (override := _OVERRIDE.fullmatch(key)):
            methods = [
                name
                for name in other
                if isinstance(name, str) and name.endswith(override[1]) and name not in one
            ]
            if len(methods) == 1:
                one[methods[0]] = one.pop(key)


def _match_files(
    old: Sequence[Symbol],
    new: Sequence[Symbol],
    old_folders: Sequence[Folder],
    new_folders: Sequence[Folder],
) -> dict[str, str]:
    """Map old files to the new ones whose paths end most alike."""
    names = defaultdict(set)
    for symbol in (*old, *new):
        names[symbol.file].add(symbol.plain_name)
    before, after = {symbol.file for symbol in old}, {symbol.file for symbol in new}
    unmatched = [
        {file: _parts(file, old_folders) for file in before - after},
        {file: _parts(file, new_folders) for file in after - before},
    ]

    def plausible(was: str, now: str, length: int) -> bool:
        libraries = is_library(was, old_folders), is_library(now, new_folders)
        if all(libraries):
            return unmatched[0][was] == unmatched[1][now]
        if length == 1 and (any(libraries) or was.endswith("__init__.py")):
            return bool(names[was] & names[now] - {"<module>"})
        return True

    moved = {}
    lengths = {len(parts) for side in unmatched for parts in side.values()}
    for length in range(min(max(lengths, default=0), 50), 0, -1):
        by_end = defaultdict[Hashable, tuple[list[str], list[str]]](lambda: ([], []))
        for side, files in enumerate(unmatched):
            for file, parts in files.items():
                by_end[parts[-length:]][side].append(file)
        for olds, news in by_end.values():
            if len(olds) == len(news) == 1 and plausible(olds[0], news[0], length):
                moved[olds[0]] = news[0]
                del unmatched[0][olds[0]], unmatched[1][news[0]]
    return moved


def _parts(file: str, folders: Sequence[Folder]) -> tuple[str, ...]:
    """A library's file is known by its path within the installation, frozen or not."""
    if file.startswith("<frozen "):
        file = file.removeprefix("<frozen ").removesuffix(">").replace(".", "/") + ".py"
    elif is_library(file, folders):
        file = import_path(file, folders)
    else:
        return (".", *path_parts(file))  # never equal to the whole of a library's path
    return tuple(path_parts(file))
