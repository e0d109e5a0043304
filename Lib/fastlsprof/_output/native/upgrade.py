"""Reading the trailers of earlier releases. Each version is brought up to the next."""

import json
import re
from collections.abc import Iterator
from operator import sub
from typing import Any

from fastlsprof._model.columns import add_up, integers, take
from fastlsprof._model.data import EXACT, SAMPLED, SCOPES, TICKS

from .checks import require
from .columns import FLOAT, INT, TEXT, RawTable, Reader, Section

_SAMPLES = re.compile(r"(\d[\d,]*) of (\d[\d,]*) samples")
_IN_PROCESS = re.compile(r"(?:(MainProcess)|(.*?) \(pid (\d{1,10})\)): (.*)", re.DOTALL)
_SUFFIXES = re.compile(r"( scopes)?( \(\d+\))?( \[\d+\])*\Z")


def from_version_2(shared: Section, parts: list[Section]) -> None:
    """It kept samples and hits in `calls`, the process in a name, and the timeline in tracks."""
    if notes := shared.get("notes"):
        found = [_SAMPLES.search(text) for text in notes["text"]]
        notes["text"] = [_SAMPLES.sub("{samples}", text, count=1) for text in notes["text"]]
        for column, group in ("part", 1), ("whole", 2):
            notes[column] = [float(m[group].replace(",", "")) if m else 0.0 for m in found]
    tracks, timelines = [], []
    for part in parts:
        functions, spans = part["functions"], part.pop("spans", None)
        has_spans = spans is not None and len(spans["function"]) > 0
        if not has_spans or any(functions["calls"]) or any(functions["total_time"]):
            tracks.append(part)
        if spans is not None and has_spans:
            spans["function"] = take(functions["symbol"], spans["function"])
            timelines.append((part["track"]["name"][0], spans))
        if "hits" in part:
            part["hits"]["hits"] = part["hits"].pop("calls")
        if shared["info"]["kind"] == [SAMPLED]:
            _as_samples(part)
    names = {part["track"]["name"][0] for part in tracks}
    in_processes = all(map(_IN_PROCESS.fullmatch, names))

    def id_of(name: str) -> dict[str, Any]:
        if in_processes and (match := _IN_PROCESS.fullmatch(name)):
            first, other, pid, thread = match.groups()
            return {"thread": [thread], "process": [first or other], "pid": [int(pid or 0)]}
        return {"thread": [name]}

    def track_of(name: str) -> str:
        """A track that held only spans was named after its thread, with words added."""
        return name if name in names else _SUFFIXES.sub("", name, count=1)

    parts[:] = [part | {"track": id_of(part["track"]["name"][0])} for part in tracks]
    parts += [{"timeline": id_of(track_of(name)), "spans": spans} for name, spans in timelines]


def _as_samples(part: Section) -> None:
    for name in part.keys() & {"functions", "edges", "tree", "lines"}:
        table = part[name]
        table["samples"] = samples = table.pop("calls")
        table.pop("primitive_calls", None)
        if "parent" in table:
            in_children = add_up(samples, table["parent"], len(samples))
            table["self_samples"] = integers(map(sub, samples, in_children))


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


def from_version_1(data: memoryview) -> Iterator[RawTable]:
    """It had a header in JSON. The result is the tables of version 2."""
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
