"""Version 1 of the trailer, which has a header in JSON, read as the tables of today's."""

import json
from collections.abc import Iterator
from typing import Any

from fastlsprof._model.data import EXACT, SAMPLED, SCOPES, TICKS

from .checks import require
from .columns import FLOAT, INT, TEXT, Reader, Table

_KINDS = {"int64": INT, "float64": FLOAT, "text": TEXT}
_INFO = {
    "title": TEXT,
    "clock": TEXT,
    "interval": FLOAT,
    "by_line": INT,
    "schema": TEXT,
    "unit": TEXT,
}
_TYPES = {TEXT: str, FLOAT: int | float, INT: bool}


def tables(data: memoryview) -> Iterator[Table]:
    # The first table comes from the header's first member, which may be all that is left of it.
    reader, start = Reader(data), '{"info":'
    size = int.from_bytes(reader.take(8), "little")
    text = str(data[8 : 8 + size], "utf-8", "replace")
    info = json.JSONDecoder().raw_decode(text[len(start) :].lstrip())[0]
    fields = {key: (kind, [info[key]]) for key, kind in _INFO.items() if key in info}
    notes = list(info.get("notes", ()))
    for key, (kind, values) in {**fields, "notes": (TEXT, notes)}.items():
        require(
            all(isinstance(v, _TYPES[kind]) for v in values), f"its {key} field has the wrong type"
        )
    flags = {"interval": SAMPLED, "estimated": TICKS, "marked": SCOPES}
    kind = next((kind for flag, kind in flags.items() if info.get(flag)), EXACT)
    yield "info", {"kind": (TEXT, [kind]), **fields}
    yield "notes", {"code": (TEXT, [""] * len(notes)), "text": (TEXT, notes)}

    header = json.loads(str(reader.take(size), "utf-8"))
    yield "symbols", _columns(reader, header["sites"])
    for track in header["parts"]:
        require(isinstance(track["name"], str), "a thread's name is not text")
        yield "track", {"name": (TEXT, [track["name"]])}
        for name in "functions", "edges", "tree", "lines":
            if name in track:
                yield name, _columns(reader, track[name])


def _columns(reader: Reader, description: Any) -> dict[str, tuple[str, Any]]:
    columns = {}
    for name, kind in description["columns"]:
        values = reader.numbers(_KINDS[kind], description["rows"])
        if kind == TEXT:
            values = [str(reader.take(size), "utf-8", "surrogatepass") for size in values]
        columns["symbol" if name == "site" else name] = _KINDS[kind], values
    return columns
