"""From the exact profiler's columns to the model."""

from __future__ import annotations

from collections.abc import Sequence

from fastlsprof._model.columns import from_bytes, integers
from fastlsprof._model.data import Info, Note, ProfileData
from fastlsprof._model.sums import with_one_row_each
from fastlsprof._model.symbols import Symbol, kept_apart, without_source
from fastlsprof._model.tables import (
    TRUNCATED,
    EdgeTable,
    FunctionTable,
    HitTable,
    LineCallTable,
    Track,
    TreeTable,
)
from fastlsprof._model.types import Any

from .copies import name_generated_methods, originals
from .entries import with_c_names
from .tracks import profile_of, track_name
from .typed import with_typed_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

    from fastlsprof._core import _CallTrack, _Settings

ANONYMOUS = frozenset({"<lambda>", "<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>"})
UNSEEN = Note(
    "unseen",
    "The profiler was enabled and disabled inside a trace function, as at a debugger's prompt,"
    " where Python reports no calls. Use runcall(), run() or runctx() there.",
)


def read(
    copies: Sequence[_CallTrack], settings: _Settings, join_copies: bool = True
) -> ProfileData:
    threads, truncated = [], False
    for copy, symbols in zip(copies, _symbols_of(copies, join_copies), strict=True):
        number, name, codes, keys, functions, edges, tree, hits, line_calls, longest = copy.values()
        figures = from_bytes("qqddqd", functions)[: 6 if settings["awaits"] else 4]
        track = Track(
            track_name(number, name),
            FunctionTable(symbols, *figures),
            EdgeTable(*from_bytes("qqqqdd", edges)),
            TreeTable(*from_bytes("qqqdd", tree)) if tree else None,
            hits=HitTable(*from_bytes("qqqdd", hits)) if hits else None,
            line_calls=LineCallTable(*from_bytes("qqqqd", line_calls)) if line_calls else None,
        )
        truncated |= track.tree is not None and track.tree.function[-1] == TRUNCATED
        if settings["costs"] is not None:
            from .compensate import compensate

            track = compensate(track, codes, settings)
        if longest:
            (longest_call,) = from_bytes("d", longest)
            longest_call.extend([0.0] * (len(track.functions.symbol) - len(codes)))  # OVERHEAD's
            track = track._replace(functions=track.functions._replace(longest_call=longest_call))
        threads.append((number, track, integers(keys["key"])))
    tracks, info = [track for _, track, _ in threads], Info(clock=settings["clock"])
    if settings["spans"] is not None and join_copies:
        from .spans import with_spans

        tracks, info = with_spans(threads, settings["spans"], settings["timeline"], info)
    tracks = [track for track in tracks if track.functions.symbol]
    if join_copies:
        tracks = [with_one_row_each(track) for track in tracks]
    notes = (_about_truncation(settings),) * truncated + (UNSEEN,) * settings["unseen"]
    if (judge := settings["filter"]) is not None:
        notes += judge.selection.notes()
    profile = profile_of(tracks, info._replace(notes=notes))
    if join_copies:
        profile = with_typed_names(profile)
    if join_copies and any(track.hits for track in tracks):
        from .running import with_running_noted
        from .sources import with_sources

        profile = with_running_noted(profile)
        profile = with_sources(profile, judge.since)
    return profile


def read_compensated(copies: Sequence[_CallTrack], settings: _Settings) -> Sequence[Any]:
    """The flat tables of all tracks together, in the form that C gives them uncompensated."""
    codes: dict[Symbol, object] = {}
    for copy, symbols in zip(copies, _symbols_of(copies, False), strict=True):
        codes.update(zip(symbols, copy["codes"], strict=True))
    _, functions, edges, *_ = read(copies, settings, False).whole
    return [codes.get(symbol, symbol.name) for symbol in functions.symbol], functions[1:], edges


def _symbols_of(copies: Sequence[_CallTrack], join_copies: bool) -> list[list[Symbol]]:
    """A function has the same symbol on every track, and only its copies share it."""
    keys = [integers(copy["keys"]["key"]) for copy in copies]
    found: dict[int, CodeType | str] = {}
    for own, copy in zip(keys, copies, strict=True):
        found.update(zip(own, with_c_names(copy["codes"]), strict=True))
    codes = list(found.values())
    symbols = list(map(_symbol, codes))
    if any(s.file == "<string>" and s.name != "<module>" for s in symbols):
        name_generated_methods(codes, symbols)
    if (distinct := kept_apart(symbols)) != symbols and join_copies:
        rows = {key: row for row, key in enumerate(found)}
        calls = (
            (rows[own[caller]], rows[own[callee]])
            for own, copy in zip(keys, copies, strict=True)
            for caller, callee in zip(*from_bytes("qq", copy["edges"]), strict=True)
        )
        firsts = originals(codes, symbols, calls)
        unique = {row: symbols[row] for row in firsts}
        unique = dict(zip(unique, kept_apart(unique.values()), strict=True))
        distinct = [unique[row] for row in firsts]
    if len(copies) == 1:
        return [distinct]
    by_key = dict(zip(found, distinct, strict=True))
    return [[by_key[key] for key in own] for own in keys]


def _about_truncation(settings: _Settings) -> Note:
    outcome = "later paths are under <truncated>. Flat figures are exact"
    if settings["costs"] is not None:
        outcome = "calls on later paths are counted, but not compensated"
    return Note(
        "truncated",
        f"The call tree outgrew its {settings['max_nodes']:,} nodes, and {outcome}."
        " For more nodes, raise max_nodes or --max-nodes.",
    )


def _symbol(code: CodeType | str) -> Symbol:
    if isinstance(code, str):
        return without_source(code)
    # What tells look-alikes apart has to hold in another run too, for their files to merge.
    name, file, variant = code.co_name, code.co_filename, ""
    if name in ANONYMOUS:
        spans = (position[2:] for position in code.co_positions())
        variant = str(next((start for start, end in spans if end), ""))
    elif file == "<string>" and name != "<module>":
        variant = ",".join(code.co_varnames)  # generated, as a dataclass's methods are
    fields = code.co_qualname, file, code.co_firstlineno, name, variant, "", "", 0
    return tuple.__new__(Symbol, fields)  # half the cost of Symbol(...)
