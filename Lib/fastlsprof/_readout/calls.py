"""From the exact profiler's columns to the model."""

from __future__ import annotations

from collections.abc import Sequence
from types import CodeType

from fastlsprof._model.columns import from_bytes
from fastlsprof._model.data import Info, Note, ProfileData
from fastlsprof._model.sums import add_tracks
from fastlsprof._model.symbols import Symbol, kept_apart, without_source
from fastlsprof._model.tables import TRUNCATED, EdgeTable, FunctionTable, Track, TreeTable
from fastlsprof._model.types import Any

from .entries import with_c_names
from .tracks import profile_of, track_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fastlsprof._core import _CallTrack, _Settings

ANONYMOUS = frozenset({"<lambda>", "<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>"})


def read(tracks: Sequence[_CallTrack], settings: _Settings) -> ProfileData:
    return _read(tracks, settings)[0]


def read_compensated(tracks: Sequence[_CallTrack], settings: _Settings) -> Sequence[Any]:
    """The flat tables of all tracks together, in the form that C gives them uncompensated."""
    profile, codes = _read(tracks, settings)
    _, functions, edges, *_ = add_tracks("", profile.tracks)
    return [codes.get(symbol, symbol.name) for symbol in functions.symbol], functions[1:], edges


def _read(
    copies: Sequence[_CallTrack], settings: _Settings
) -> tuple[ProfileData, dict[Symbol, CodeType | str]]:
    """Each function gets a symbol of its own, and the same one on every track."""
    keys = [memoryview(copy[5][0]).cast("q").tolist() for copy in copies]
    codes: dict[int, CodeType | str] = {}
    for own_keys, copy in zip(keys, copies, strict=True):
        codes.update(zip(own_keys, with_c_names(copy[0]), strict=True))
    symbols = dict(zip(codes, kept_apart(map(_symbol, codes.values())), strict=True))

    tracks, truncated = [], False
    for own_keys, (_, functions, edges, number, name, _, tree) in zip(keys, copies, strict=True):
        figures = from_bytes("qqddqd", functions)[: 6 if settings["awaits"] else 4]
        track = Track(
            track_name(number, name),
            FunctionTable(list(map(symbols.__getitem__, own_keys)), *figures),
            EdgeTable(*from_bytes("qqqqdd", edges)),
            TreeTable(*from_bytes("qqqdd", tree)) if tree else None,
        )
        truncated |= track.tree is not None and track.tree.function[-1] == TRUNCATED
        if settings["costs"] is not None:
            from .compensate import compensate

            track = compensate(track, [codes[key] for key in own_keys], settings)
        tracks += [track] if own_keys else []
    notes = (_about_truncation(settings),) if truncated else ()
    profile = profile_of(tracks, Info(notes=notes, clock=settings["clock"]))
    return profile, dict(zip(symbols.values(), codes.values(), strict=True)) if settings[
        "costs"
    ] else {}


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
