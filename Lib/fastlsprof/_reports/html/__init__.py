"""The HTML page: one file that holds its data, script and style, and may load nothing else."""

import base64
import hashlib
import html
import json
from importlib.resources import files
from string import Template

from fastlsprof._model.data import ProfileData
from fastlsprof._model.layers.schema import SchemaLike, resolve_schema
from fastlsprof._reports.measures import measure_of
from fastlsprof._reports.names import clean

from .packing import pack

MAX_BYTES = 14_000_000
MAX_ROWS = 60_000  # of each table; the threads and tags share as many again


def _source(*names: str) -> str:
    return "\n".join(files(__name__).joinpath(name).read_text("utf-8") for name in names)


TEMPLATE = Template(_source("page.html"))
STYLE = _source("page.css")
SCRIPT = _source(
    "text.js",
    "data.js",
    "tree.js",
    "summary.js",
    "flame.js",
    "lanes.js",
    "chart.js",
    "timeline.js",
    "table.js",
    "details.js",
    "source.js",
    "layers.js",
    "page.js",
)


def encode(profile: ProfileData, schema: SchemaLike = None, *, most: int | None = None) -> bytes:
    most = most or MAX_BYTES
    rules = None if schema is None else resolve_schema(schema)  # once for all threads
    rows = MAX_ROWS
    while len(page := _fill(profile, rows, rules)) > most and rows > 1:
        rows = rows * most // len(page) * 3 // 4
    return page


def _fill(profile: ProfileData, rows: int, schema: SchemaLike) -> bytes:
    data = json.dumps(pack(profile, rows, schema), separators=(",", ":"), allow_nan=False)
    return TEMPLATE.substitute(
        title=html.escape(clean(profile.info.title) or "Profile"),
        subject=measure_of(profile.info).subject,
        Subject=measure_of(profile.info).subject.capitalize(),
        data=data.replace("<", "\\u003c"),
        style=STYLE,
        style_hash=_hash(STYLE),
        script=SCRIPT,
        script_hash=_hash(SCRIPT),
    ).encode()


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
