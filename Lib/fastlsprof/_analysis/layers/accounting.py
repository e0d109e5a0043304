"""From a tree of scopes to total and self time for each layer and phase.

The rules only decide where each scope belongs in a second tree, of *places*. Each node's self
time goes to one place, and totals are sums over that tree. So no time is ever subtracted.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fastlsprof._model.symbols import TRUNCATED_SYMBOL, Symbol
from fastlsprof._model.tracks import Track

from .schema import Schema

Key = tuple[str | None, str | None]


class Bucket(NamedTuple):
    """The seconds of one layer in one phase. Both include the phase's subphases."""

    total_time: float
    self_time: float


class BadNesting:
    """A path of scopes whose last breaks the schema."""

    def __init__(self, track: Track, node: int, reason: str) -> None:
        assert track.tree is not None
        self._symbols, self._tree, self._node = track.functions.symbol, track.tree, node
        self.reason = reason
        self.calls = track.tree.count[node]

    @property
    def path(self) -> tuple[str, ...]:
        """The scopes' names, outermost first. To store every path would take quadratic memory."""
        names, node = [], self._node
        while node:
            index = self._tree.function[node]
            names.append((self._symbols[index] if index >= 0 else TRUNCATED_SYMBOL).name)
            node = self._tree.parent[node]
        return tuple(reversed(names))

    def __repr__(self) -> str:
        return f"<BadNesting at {self.path!r}: {self.reason}>"


class Layers(Mapping[Key, Bucket]):
    """A bucket for each (layer, phase), in the schema's order."""

    def __init__(self, buckets: dict[Key, Bucket], bad_nesting: tuple[BadNesting, ...]) -> None:
        self._buckets, self._bad_nesting = buckets, bad_nesting

    @property
    def bad_nesting(self) -> tuple[BadNesting, ...]:
        return self._bad_nesting

    def __getitem__(self, key: Key) -> Bucket:
        return self._buckets[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._buckets)

    def __len__(self) -> int:
        return len(self._buckets)

    def __repr__(self) -> str:
        return f"<Layers {self._buckets!r}>"


class _Place:
    """A layer and a phase, inside those whose totals include it. A missing name is empty."""

    __slots__ = ("children", "layer", "outside", "parent", "phase", "returns", "self_time", "total")

    def __init__(self, parent: _Place | None = None, layer: str = "", phase: str = "") -> None:
        self.parent: _Place = parent or self  # The top place is its own parent.
        self.layer, self.phase = layer, phase
        # The nearest place above that is in another layer.
        self.outside: _Place = parent.outside if parent and parent.layer == layer else self.parent
        self.children: dict[tuple[str, str], _Place] = {}
        self.returns: dict[str, _Place | None] = {}  # where a call back into a layer belongs
        self.self_time = self.total = 0.0


class _Ledger:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.top = _Place()
        self.places = [self.top]  # each after its parent

    def place(self, symbol: Symbol, around: _Place) -> tuple[_Place, str]:
        """Where a scope belongs, and what is wrong with its being here, if anything."""
        schema = self.schema
        if symbol.layer in schema._transparent or not (symbol.layer or symbol.phase):
            return around, ""
        layer = symbol.layer or around.layer
        inherits = not symbol.phase or symbol.phase in schema._inheriting
        phase = around.phase if inherits else symbol.phase
        fault = self._layer_fault(symbol, around.layer)
        if symbol.subtract:
            around = self._called_back(around, layer)
        if phase in schema._detached and around.phase and self._whole(around.phase) != phase:
            around = self.top
        elif self._overrules(layer, phase, around):
            around = self._within(around.parent, around.layer, phase)
        fault = fault or self._phase_fault(symbol, phase, around.phase)
        return self._within(around, layer, phase), fault

    def _within(self, parent: _Place, layer: str, phase: str) -> _Place:
        key = layer, phase
        if key == (parent.layer, parent.phase):
            return parent
        if key not in parent.children:
            self.places.append(parent.children.setdefault(key, _Place(parent, *key)))
        return parent.children[key]

    def _called_back(self, start: _Place, layer: str) -> _Place:
        """The nearest place in that layer, or in one that is above it."""
        below, known = self.schema._below, self.schema._layers
        if known and layer not in known:  # a file could make up a new one for each long search
            return start if start.layer == layer else start.outside
        passed = []
        place = start
        found = None
        while place is not self.top:
            if place.layer == layer or layer in below.get(place.layer, ()):
                found = place
                break
            if layer in place.returns:
                found = place.returns[layer]
                break
            passed.append(place)
            place = place.outside
        for place in passed:
            place.returns[layer] = found
        # With no order of layers, only the one that called is known to be lower.
        return found or (self.top if known else start.outside)

    def _whole(self, phase: str) -> str:
        return self.schema._whole_of.get(phase, phase)

    def _holds(self, outer: str, phase: str) -> bool:
        return not outer or outer == phase or phase in self.schema._inside.get(outer, ())

    def _overrules(self, layer: str, phase: str, around: _Place) -> bool:
        return (
            layer in self.schema._loose.get(around.layer, ())
            and around.phase not in self.schema._firm
            and self._whole(around.phase) not in self.schema._firm
            and not self._holds(around.phase, phase)
        )

    def _layer_fault(self, symbol: Symbol, outer: str) -> str:
        schema, layer = self.schema, symbol.layer
        if not schema._layers or not layer:
            return ""
        if layer not in schema._layers:
            return f"The schema has no layer {layer!r}."
        if symbol.subtract or outer == layer or outer not in schema._layers:
            return ""
        if layer in schema._calls.get(outer, ()):
            return ""
        if layer in schema._below.get(outer, ()):
            return f"Layer {outer!r} skips a layer to call {layer!r}."
        if outer in schema._below.get(layer, ()):
            return f"Layer {outer!r} calls up into {layer!r} without subtract."
        return f"Layer {outer!r} may not call {layer!r}."

    def _phase_fault(self, symbol: Symbol, phase: str, outer: str) -> str:
        schema = self.schema
        if not schema._checks_phases or not phase or phase != symbol.phase:
            return ""
        if phase not in schema._phases:
            return f"The schema has no phase {phase!r}."
        if outer in schema._phases and not self._holds(outer, phase):
            return f"Phase {outer!r} does not contain {phase!r}."
        return ""

    def buckets(self) -> dict[Key, Bucket]:
        for place in reversed(self.places[1:]):
            place.total += place.self_time
            place.parent.total += place.total
        sums = {key: [0.0, 0.0] for place in self.places[1:] for key in self._keys(place)}
        above = Counter[tuple[str, str]]()
        pending = [(place, True) for place in self.top.children.values()]
        while pending:
            place, entering = pending.pop()
            for key in self._keys(place):
                if entering:
                    sums[key][0] += 0.0 if above[key] else place.total
                    sums[key][1] += place.self_time
                above[key] += 1 if entering else -1
            if entering:
                pending.append((place, False))
                pending += ((child, True) for child in place.children.values())
        # What the schema does not name follows, in the order in which it was first seen.
        layers, phases = dict(self.schema._layers), dict(self.schema._phases)
        for layer, phase in sums:
            layers.setdefault(layer, len(layers))
            phases.setdefault(phase, len(phases))
        order = sorted(sums, key=lambda key: (layers[key[0]], phases[key[1]]))
        return {(key[0] or None, key[1] or None): Bucket(*sums[key]) for key in order}

    def _keys(self, place: _Place) -> set[tuple[str, str]]:
        return {(place.layer, place.phase), (place.layer, self._whole(place.phase))}


def account(track: Track, schema: Schema) -> Layers:
    tree, symbols = track.tree, track.functions.symbol
    if tree is None:
        return Layers({}, ())
    ledger = _Ledger(schema)
    places = [ledger.top]
    faults = []
    for node, parent, index in tree.nodes():
        place = places[parent]
        if index >= 0:
            place, fault = ledger.place(symbols[index], place)
            if fault:
                faults.append(BadNesting(track, node, fault))
        place.self_time += tree.self_time[node]
        places.append(place)
    return Layers(ledger.buckets(), tuple(faults))
