"""Turning the columns of Scopes into a ProfileData."""

from collections import Counter
from typing import TYPE_CHECKING

from fastlsprof._analysis.overhead import Cost, cost_tree, without
from fastlsprof._core import OTHER_TRACKS, SEPARATE_TRACKS
from fastlsprof._model.data import SCOPES, Info, Note, ProfileData
from fastlsprof._model.symbols import OVERHEAD, scope_symbol, used_symbols
from fastlsprof._model.tables import TRUNCATED, Table, TreeTable
from fastlsprof._model.tracks import Track, TrackId, add_tracks
from fastlsprof._model.trees import track_from_tree

from .program import about_program
from .track_names import thread_name, told_apart

if TYPE_CHECKING:
    from fastlsprof._core import _Scopes

FAULTS = {
    "left-open": "Left open, and ended with the recording or with their thread",
    "out-of-order": "Closed out of order, and ended with the scope around them",
}


class Readings:
    """The sum of any number of readings."""

    def __init__(self, other: "Readings | None" = None) -> None:
        self._tracks: dict[int, Track] = dict(other._tracks) if other else {}  # by number
        self._faults: Counter[tuple[str, str]] = Counter(other._faults if other else ())
        self._ran_out_of_memory: bool = other._ran_out_of_memory if other else False

    def add(self, reading: "_Scopes") -> None:
        scopes, texts, logs, ran_out_of_memory = reading
        self._ran_out_of_memory |= ran_out_of_memory
        words = iter(texts.decode(errors="backslashreplace").split("\0"))
        symbols = []
        for subtract, *faults in Table.from_buffers(scopes).rows(
            "subtract", "left_open", "out_of_order"
        ):
            name = next(words)
            symbols.append(scope_symbol(name, next(words), next(words), subtract))
            self._faults.update({(c, name): n for c, n in zip(FAULTS, faults, strict=True) if n})
        for number, thread, columns in logs:
            tree = TreeTable.from_buffers(columns)
            if len(tree.parent) > 1:
                used, function = used_symbols(symbols, tree.function)
                track = track_from_tree(TrackId(), used, tree.replace(function=function))
                self._add_track(number, thread.decode(errors="backslashreplace"), track)

    def _add_track(self, number: int, name: str, track: Track) -> None:
        if number not in self._tracks and len(self._tracks) > SEPARATE_TRACKS:
            number = OTHER_TRACKS
        same = [self._tracks[number], track] if number in self._tracks else [track]
        self._tracks[number] = add_tracks(TrackId(thread_name(number, name, "native thread")), same)

    def profile(self, cost: Cost | None, max_nodes: int) -> ProfileData:
        order = sorted(self._tracks, key=lambda number: (number == OTHER_TRACKS, number))
        ids = told_apart({number: self._tracks[number].id for number in order})
        tracks = [
            _without_overhead(self._tracks[number], cost)._replace(id=id)
            for number, id in ids.items()
        ]
        notes = []
        for code, fault in FAULTS.items():
            if counts := [(name, n) for (c, name), n in self._faults.most_common() if c == code]:
                notes.append(Note(code, f"{fault}: {{names}}.", names=tuple(counts)))
        if any(track.tree and TRUNCATED in track.tree.function for track in tracks):
            text = (
                "The scopes outgrew their {largest} nodes, and later paths are under"
                " <truncated>. Raise max_nodes, or keep changing values out of scope names."
            )
            notes.append(Note("truncated", text, max_nodes))
        if self._ran_out_of_memory:
            notes.append(Note("out-of-memory", "Memory ran out, and some scopes were missed."))
        return ProfileData(tracks, about_program(Info(SCOPES, notes=tuple(notes))))


def _without_overhead(track: Track, cost: Cost | None) -> Track:
    if cost is None or track.tree is None:
        return track
    symbols = track.functions.symbol
    tree = without(track.tree, cost_tree(track.tree, lambda caller, callee: cost), len(symbols))
    return track_from_tree(track.id, [*symbols, OVERHEAD], tree)
