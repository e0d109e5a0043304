"""From the scope recorder's columns to the model."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from fastlsprof._core import OTHER_TRACKS, SEPARATE_TRACKS
from fastlsprof._model.columns import from_bytes
from fastlsprof._model.data import SCOPES, Info, Note, ProfileData
from fastlsprof._model.overhead import Cost, cost_tree, without
from fastlsprof._model.sums import add_tracks
from fastlsprof._model.symbols import OVERHEAD, region_symbol
from fastlsprof._model.tables import TRUNCATED, Track, TreeTable
from fastlsprof._model.trees import track_from_tree, used_symbols

from .tracks import profile_of, track_name

if TYPE_CHECKING:
    from fastlsprof._core import _Marks

NAMES_IN_A_NOTE = 5
FAULTS = {
    "left-open": "Left open, and ended with the recording or with their thread",
    "out-of-order": "Closed out of order, and ended with the scope around them",
}


class Tally:
    """The sum of any number of readings."""

    def __init__(self, other: "Tally | None" = None) -> None:
        self._tracks: dict[int, Track] = dict(other._tracks) if other else {}  # by number
        self._faults: Counter[tuple[str, str]] = Counter(other._faults if other else ())
        self._starved: bool = other._starved if other else False

    def add(self, reading: "_Marks") -> None:
        regions, texts, logs, starved = reading
        self._starved |= starved
        words = iter(texts.decode(errors="backslashreplace").split("\0"))
        symbols = []
        for subtract, *faults in zip(*from_bytes("qqq", regions), strict=True):
            name = next(words)
            symbols.append(region_symbol(name, next(words), next(words), subtract))
            self._faults.update({(c, name): n for c, n in zip(FAULTS, faults, strict=True) if n})
        for number, thread, columns in logs:
            tree = TreeTable(*from_bytes("qqqdd", columns))
            if len(tree.parent) > 1:
                used, function = used_symbols(symbols, tree.function)
                track = track_from_tree("", used, tree._replace(function=function), sampled=False)
                self._add_track(number, thread.decode(errors="backslashreplace"), track)

    def _add_track(self, number: int, name: str, track: Track) -> None:
        if number not in self._tracks and len(self._tracks) > SEPARATE_TRACKS:
            number = OTHER_TRACKS
        same = [self._tracks[number], track] if number in self._tracks else [track]
        self._tracks[number] = add_tracks(track_name(number, name, "native thread"), same)

    def profile(self, cost: Cost | None, max_nodes: int) -> ProfileData:
        order = sorted(self._tracks, key=lambda number: (number == OTHER_TRACKS, number))
        tracks = [_net(self._tracks[number], cost) for number in order]
        notes = []
        for code, fault in FAULTS.items():
            if counts := [(name, n) for (c, name), n in self._faults.most_common() if c == code]:
                notes.append(Note(code, f"{fault}: {_listed(counts)}."))
        if any(track.tree and TRUNCATED in track.tree.function for track in tracks):
            text = (
                f"The scopes outgrew their {max_nodes:,} nodes, and later paths are under"
                " <truncated>. Raise max_nodes, or keep changing values out of scope names."
            )
            notes.append(Note("truncated", text))
        if self._starved:
            notes.append(Note("out-of-memory", "Memory ran out, and some scopes were missed."))
        return profile_of(tracks, Info(SCOPES, notes=tuple(notes)))


def _net(track: Track, cost: Cost | None) -> Track:
    if cost is None or track.tree is None:
        return track
    symbols = track.functions.symbol
    tree = without(track.tree, cost_tree(track.tree, lambda caller, callee: cost), len(symbols))
    return track_from_tree(track.name, [*symbols, OVERHEAD], tree, sampled=False)


def _listed(counts: Iterable[tuple[str, int]]) -> str:
    items = [f"{name!r}" + (f" ({count:,} times)" if count > 1 else "") for name, count in counts]
    rest = len(items) - NAMES_IN_A_NOTE
    return ", ".join(items[:NAMES_IN_A_NOTE]) + (f" and {rest:,} more" if rest > 0 else "")
