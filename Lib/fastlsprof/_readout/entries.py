"""From the exact profiler's columns to what cProfile gives: getstats() and the pstats table.

The first Profile loads this, as its figures may be asked for too late in shutdown for an import.
"""

import builtins
from collections import namedtuple
from marshal import loads

from fastlsprof._core import marshal_pstats, set_callback

# Shutdown empties every module that is still referred to, and finalizers run after that. So the
# functions here use no other module's namespace, and load_entries saves this one's.
globals()["__builtins__"] = dict(vars(builtins))

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import CodeType
    from typing import Any

    from fastlsprof._core import profiler_entry as profiler_entry
    from fastlsprof._core import profiler_subentry as profiler_subentry
else:
    _FIELDS = "code callcount reccallcount totaltime inlinetime"
    profiler_entry = namedtuple("profiler_entry", _FIELDS + " calls", module="fastlsprof")
    profiler_subentry = namedtuple("profiler_subentry", _FIELDS, module="fastlsprof")


def label(code: "CodeType | str") -> tuple[str, int, str]:
    """Return the key under which pstats knows a code object or a builtin."""
    if isinstance(code, str):
        return "~", 0, code
    return code.co_filename, code.co_firstlineno, code.co_name


def with_c_names(codes: "Sequence[Any]") -> "Sequence[CodeType | str]":
    """An instrumented C function comes as bytes that say where it is."""
    if bytes not in map(type, codes):
        return codes
    from .c_functions import code_at

    return [code_at(code) if isinstance(code, bytes) else code for code in codes]


def _tables(track: "Any") -> "Any":
    if not isinstance(track, dict):
        return track
    return track["codes"], [*track["functions"].values()], [*track["edges"].values()]


def _typed(types: str, columns: "Sequence[Any]") -> "tuple[Any, ...]":
    views: Any = [memoryview(column).cast("B") for column in columns[: len(types)]]
    return tuple([view.cast(code) for code, view in zip(types, views, strict=True)])


def _is_listed(code: object, calls: int) -> bool:
    """A function has no row while its first call is open."""
    return calls > 0 or code == "OVERHEAD"


@set_callback
def entries(tables: "Sequence[Any]") -> "list[profiler_entry]":
    codes, functions, edges = _tables(tables)
    codes, new = with_c_names(codes), tuple.__new__
    callees: dict[int, list[object]] = {}
    for caller, callee, calls, first, own, total in zip(*_typed("qqqqdd", edges), strict=True):
        row = new(profiler_subentry, (codes[callee], calls, calls - first, total, own))
        callees.setdefault(caller, []).append(row)
    rows = enumerate(zip(codes, *_typed("qqdd", functions), strict=True))
    return [
        new(profiler_entry, (code, calls, calls - first, total, own, callees.get(index)))
        for index, (code, calls, first, own, total) in rows
        if _is_listed(code, calls)
    ]


@set_callback
def stats(tables: "Sequence[Any]") -> "Any":
    tables = _tables(tables)
    codes, functions, edges = tables[0], _typed("qqdd", tables[1]), _typed("qqqqdd", tables[2])
    rows = zip(with_c_names(codes), functions[0], strict=True)
    labels = tuple([label(code) if _is_listed(code, calls) else None for code, calls in rows])
    return loads(marshal_pstats(labels, functions, edges))


def stats_of_entries(given: "Sequence[Any]") -> "Any":
    """For a getstats() that has been overridden."""
    from array import array

    def figures(row: "Any") -> "tuple[Any, ...]":
        return row.callcount, row.callcount - row.reccallcount, row.inlinetime, row.totaltime

    def columns(types: str, rows: "Sequence[Any]") -> "list[Any]":
        return [array(code, [row[index] for row in rows]) for index, code in enumerate(types)]

    rows = {id(entry.code): row for row, entry in enumerate(given)}
    edges = [
        (caller, rows.get(id(callee.code), -1), *figures(callee))
        for caller, entry in enumerate(given)
        for callee in entry.calls or ()
    ]
    functions = columns("qqdd", [*map(figures, given)])
    return stats(([entry.code for entry in given], functions, columns("qqqqdd", edges)))
