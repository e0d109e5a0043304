"""Schema: which layers may call which, and which phases hold which."""

import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from fastlsprof._analysis.layers import nnapi
from fastlsprof._os.modules import load

MAX_FILE = 2**20
MAX_NAMES = 1000

Graph = Mapping[str, Sequence[str]]


class Schema:
    """The rules for Recording.layers(). With no layers any may nest, and so for phases.

    layers: each layer, and those that it may call.
    phases: each phase, and those that may run inside it.
    subphases: phases, and the steps that also count towards them.
    transparent_layers: their time stays with the scope around them.
    inheriting_phases: stand for the phase of the scope around them.
    detached_phases: leave all scopes of other phases, and are booked at the top.
    loose_layers: layers, and the callees whose phase overrules theirs.
    firm_phases: are never overruled in that way, and nor are their subphases.
    """

    __module__ = "fastlsprof"

    def __init__(
        self,
        *,
        layers: Graph | None = None,
        phases: Graph | None = None,
        subphases: Graph | None = None,
        transparent_layers: Sequence[str] = (),
        inheriting_phases: Sequence[str] = (),
        detached_phases: Sequence[str] = (),
        loose_layers: Graph | None = None,
        firm_phases: Sequence[str] = (),
    ) -> None:
        self._calls = _graph("layers", layers)
        holds, steps = _graph("phases", phases), _graph("subphases", subphases)
        self._transparent = _names("transparent_layers", transparent_layers)
        self._inheriting = _names("inheriting_phases", inheriting_phases)
        self._detached = _names("detached_phases", detached_phases)
        self._loose = _graph("loose_layers", loose_layers)
        self._firm = _names("firm_phases", firm_phases)

        self._below = _reachable(self._calls)
        self._whole_of = _wholes(steps)
        self._layers = _ranks(_mentioned(self._calls))
        self._checks_phases = bool(holds)
        listed = [*_mentioned(holds), *steps, *self._detached]
        wholes = (phase for phase in listed if phase not in self._whole_of)
        self._phases = _ranks(name for whole in wholes for name in (whole, *steps.get(whole, ())))
        self._inside = _reachable({p: holds.get(p, ()) + steps.get(p, ()) for p in self._phases})
        if self._calls:
            _require_listed("loose_layers", _mentioned(self._loose), "layers", self._layers)
        if holds:
            _require_listed("firm_phases", self._firm, "phases", self._phases)

    def __repr__(self) -> str:
        return f"<Schema of {len(self._layers)} layers and {len(self._phases)} phases>"


SchemaLike: TypeAlias = Schema | Mapping[str, Any] | str | os.PathLike[str] | None


def resolve_schema(value: SchemaLike) -> Schema:
    """Make a Schema of any form that the API takes. None gives one that accepts any nesting."""
    if value is None:
        return Schema()
    if isinstance(value, Schema):
        return value
    if isinstance(value, Mapping):
        return _from_mapping(value)
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"a schema is a Schema, a mapping or a path, not {type(value).__name__}")
    if value == nnapi.NAME:
        return Schema(**nnapi.RULES)
    try:
        return _from_mapping(_read_toml(value))
    except OSError as error:
        cause = error.strerror
    except RecursionError:
        cause = "it is nested too deeply"
    except ValueError as error:
        cause = str(error)
    raise ValueError(f"cannot read the schema {os.fsdecode(value)!r}: {cause}")


def default_schema(name: str) -> Schema:
    """The name comes from a profile, so it is never taken for a path."""
    return resolve_schema(name if name == nnapi.NAME else None)


def _read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    with open(path, "rb") as file:
        data = file.read(MAX_FILE + 1)
    if len(data) > MAX_FILE:
        raise ValueError(f"it is larger than the limit of {MAX_FILE >> 20} MiB")
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    tomllib = load("tomllib")  # only now, since every page loads this module
    try:
        return dict(tomllib.loads(data.decode(encoding)))
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"it is not TOML: {error}") from None


def _from_mapping(rules: Mapping[str, Any]) -> Schema:
    known = inspect.signature(Schema).parameters
    for key in rules:
        if key not in known:
            raise ValueError(f"unknown key {key!r}: a schema has {', '.join(known)}")
    return Schema(**rules)


def _names(where: str, value: object) -> tuple[str, ...]:
    if not isinstance(value, list | tuple) or not all(isinstance(n, str) and n for n in value):
        raise ValueError(f"{where} must be a list of names")
    return tuple(value)


def _graph(where: str, value: object) -> dict[str, tuple[str, ...]]:
    if value is None:
        return {}
    if not isinstance(value, Mapping) or not all(isinstance(k, str) and k for k in value):
        raise ValueError(f"{where} must map each name to a list of names")
    # In TOML, a key that is written after a table's heading lands in that table.
    for key in value.keys() & inspect.signature(Schema).parameters.keys():
        if "_" in key:
            raise ValueError(f"{key} is inside {where}: move it above the first table")
    graph = {key: _names(f"{key!r} in {where}", names) for key, names in value.items()}
    if len(graph) + sum(map(len, graph.values())) > MAX_NAMES:
        raise ValueError(f"{where} has more than the limit of {MAX_NAMES:,} names")
    return graph


def _mentioned(graph: Graph) -> list[str]:
    return [*graph, *(name for names in graph.values() for name in names)]


def _ranks(names: Iterable[str]) -> dict[str, int]:
    return {name: rank for rank, name in enumerate(dict.fromkeys(names))}


def _reachable(graph: Graph) -> dict[str, set[str]]:
    reachable: dict[str, set[str]] = {}
    for start in graph:
        seen = reachable[start] = set()
        pending = list(graph[start])
        while pending:
            if (name := pending.pop()) not in seen:
                seen.add(name)
                pending += graph.get(name, ())
    return reachable


def _wholes(steps: Graph) -> dict[str, str]:
    whole_of: dict[str, str] = {}
    for whole, names in steps.items():
        for name in names:
            if name in steps:
                raise ValueError(f"the subphase {name!r} cannot have subphases of its own")
            if whole_of.setdefault(name, whole) != whole:
                raise ValueError(f"{name!r} is a subphase of both {whole_of[name]!r} and {whole!r}")
    return whole_of


def _require_listed(where: str, names: Iterable[str], kind: str, listed: Mapping[str, int]) -> None:
    for name in names:
        if name not in listed:
            raise ValueError(f"{name!r} in {where} is not one of the {kind}")
