"""From the exact profiler's columns to the model."""

from __future__ import annotations

from collections.abc import Sequence

from fastlsprof._model.columns import from_bytes, integers
from fastlsprof._model.data import Info, Note, ProfileData
from fastlsprof._model.symbols import Symbol, kept_apart, without_source
from fastlsprof._model.tables import TRUNCATED, EdgeTable, FunctionTable, Track, TreeTable
from fastlsprof._model.types import Any

from .entries import with_c_names
from .tracks import profile_of, track_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

    from fastlsprof._core import _CallTrack, _Settings

ANONYMOUS = frozenset({"<lambda>", "<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>"})


def read(copies: Sequence[_CallTrack], settings: _Settings) -> ProfileData:
    tracks, truncated = [], False
    for copy, symbols in zip(copies, _symbols_of(copies), strict=True):
        codes, functions, edges, number, name, _, tree = copy
        figures = from_bytes("qqddqd", functions)[: 6 if settings["awaits"] else 4]
        track = Track(
            track_name(number, name),
            FunctionTable(symbols, *figures),
            EdgeTable(*from_bytes("qqqqdd", edges)),
            TreeTable(*from_bytes("qqqdd", tree)) if tree else None,
        )
        truncated |= track.tree is not None and track.tree.function[-1] == TRUNCATED
        if settings["costs"] is not None:
            from .compensate import compensate

            track = compensate(track, codes, settings)
        tracks += [track] if codes else []
    notes = (_about_truncation(settings),) if truncated else ()
    return profile_of(tracks, Info(notes=notes, clock=settings["clock"]))


def read_compensated(copies: Sequence[_CallTrack], settings: _Settings) -> Sequence[Any]:
    """The flat tables of all tracks together, in the form that C gives them uncompensated."""
    codes: dict[Symbol, object] = {}
    for copy, symbols in zip(copies, _symbols_of(copies), strict=True):
        codes.update(zip(symbols, copy[0], strict=True))
    _, functions, edges, *_ = read(copies, settings).whole
    return [codes.get(symbol, symbol.name) for symbol in functions.symbol], functions[1:], edges


def _symbols_of(copies: Sequence[_CallTrack]) -> list[list[Symbol]]:
    """Each function gets a symbol of its own, and the same one on every track."""
    if len(copies) == 1:
        return [kept_apart(map(_symbol, with_c_names(copies[0][0])))]
    keys = [integers(*copy[5]) for copy in copies]
    codes: dict[int, CodeType | str] = {}
    for own, copy in zip(keys, copies, strict=True):
        codes.update(zip(own, with_c_names(copy[0]), strict=True))
    symbols = dict(zip(codes, kept_apart(map(_symbol, codes.values())), strict=True))
    return [[symbols[key] for key in own] for own in keys]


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
