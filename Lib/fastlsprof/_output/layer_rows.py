"""What Recording.layers() gives, in the words and the order that the view and the page share."""

from collections.abc import Sequence
from typing import NamedTuple

from fastlsprof._analysis.layers.accounting import Layers, account
from fastlsprof._analysis.layers.schema import SchemaLike, default_schema, resolve_schema
from fastlsprof._model.data import ProfileData
from fastlsprof._model.names import clean
from fastlsprof._model.symbols import OVERHEAD, SCOPE_FILE, overhead_row

from .wording import why_no_tree

NO_LAYERS = (
    "This profile has no layers. Mark code with fastlsprof.scope(name, layer=..., phase=...),"
    " and record them with fastlsprof --scopes or Scopes()."
)
PATH_END = 6  # the scopes that are shown at each end of a long path


class Row(NamedTuple):
    name: str
    total_time: float
    self_time: float


class Fault(NamedTuple):
    path: str
    reason: str
    calls: int


def layers_of(profile: ProfileData, schema: SchemaLike) -> Layers:
    rules = default_schema(profile.info.schema) if schema is None else resolve_schema(schema)
    if profile.whole.tree is None and profile.whole.functions.symbol:
        raise ValueError(why_no_tree(profile.info))
    return account(profile.whole, rules)


def layer_rows(
    profile: ProfileData, schema: SchemaLike
) -> tuple[list[Row], list[Fault], list[Row]]:
    """The buckets, in the schema's order; the bad nesting, most frequent first; any overhead."""
    functions = profile.whole.functions
    if not any(symbol.file == SCOPE_FILE for symbol in functions.symbol):
        return [], [], []
    buckets = layers_of(profile, schema)
    rows = [Row(_name(*key), b.total_time, b.self_time) for key, b in buckets.items()]
    worst = sorted(buckets.bad_nesting, key=lambda fault: -fault.calls)
    faults = [Fault(_path(fault.path), clean(fault.reason), fault.calls) for fault in worst]
    if (row := overhead_row(functions.symbol)) is None:
        return rows, faults, []
    return rows, faults, [Row(OVERHEAD.name, functions.total_time[row], functions.self_time[row])]


def _name(layer: str | None, phase: str | None) -> str:
    return clean(" / ".join(filter(None, [layer or "(no layer)", phase])))


def _path(labels: Sequence[str]) -> str:
    if (hidden := len(labels) - 2 * PATH_END) > 1:
        labels = [*labels[:PATH_END], f"… {hidden:,} more", *labels[-PATH_END:]]
    return clean(" → ".join(labels))
