"""All that pstats cannot hold, after the pstats table. See docs/internals/native-file.rst."""

import json
import re
import struct
from binascii import crc32
from typing import Any

from .._recording import Recording
from .._tables import EdgeTable, FunctionTable, Info, LineTable, Part, Site, TreeTable
from . import columns
from .checks import BadFile, check_parts, check_samples, check_sites, check_unit, require

VERSION = 1
MAGIC = b"fastlsprof\r\n"
MAX_HEADER = 16 * 2**20

_HEADER_SIZE = struct.Struct("<Q")
_PLACE = struct.Struct("<QI")  # where the trailer starts, and its version
_SEAL = struct.Struct(f"<I{len(MAGIC)}s")  # the checksum, and MAGIC
_TABLES = {"functions": FunctionTable, "edges": EdgeTable, "tree": TreeTable, "lines": LineTable}


class TooNew(BadFile):
    """The trailer is intact, but of a version that came after this one."""


def append(pstats: bytes, recording: Recording) -> bytes:
    """Return the content of a native file that begins with *pstats*."""
    writer = columns.Writer()
    sites = dict.fromkeys(site for part in recording._parts for site in part.functions.site)
    rows = {site: row for row, site in enumerate(sites)}
    by_field = {field: [getattr(site, field) for site in sites] for field in Site._fields}
    header = {
        "info": recording._info._asdict(),
        "sites": writer.table(Site, len(sites), by_field),
        "parts": [_write_part(writer, part, rows) for part in recording._parts],
    }
    text = json.dumps(header, separators=(",", ":"), allow_nan=False).encode()
    chunks = [_HEADER_SIZE.pack(len(text)), text, *writer.chunks, _PLACE.pack(len(pstats), VERSION)]
    checksum = 0
    for chunk in chunks:
        checksum = crc32(chunk, checksum)
    return b"".join([pstats, *chunks, _SEAL.pack(checksum, MAGIC)])


def _write_part(writer: columns.Writer, part: Part, rows: dict[Site, int]) -> dict[str, object]:
    described: dict[str, object] = {"name": part.name}
    for name, kind in _TABLES.items():
        if (table := getattr(part, name)) is not None:
            by_field = table._asdict()
            if kind is FunctionTable:
                by_field["site"] = [rows[site] for site in table.site]
            described[name] = writer.table(kind, len(table[0]), by_field)
    return described


def decode(data: bytes) -> Recording:
    """Return the recording in the trailer of a whole file."""
    seal = len(data) - _SEAL.size
    place = seal - _PLACE.size
    require(place > 0 and data.endswith(MAGIC), "its end is missing")
    start, version = _PLACE.unpack_from(data, place)
    view = memoryview(data)
    require(crc32(view[start:seal]) == _SEAL.unpack_from(data, seal)[0], "its checksum is wrong")
    if version > VERSION:
        raise TooNew(
            f"it has format version {version}, and this fastlsprof reads up to {VERSION}: upgrade"
        )
    try:
        return _read(columns.Reader(view[start:place]))
    except (TypeError, ValueError, LookupError, RecursionError):
        raise BadFile("its header does not describe its content") from None


def speaks_of_samples(damaged: bytes) -> bool:
    """Whether what is left of a trailer gives an interval."""
    return re.search(rb'"clock":"\w+","interval":(?!0\.0,)', damaged) is not None


def _read(reader: columns.Reader) -> Recording:
    (size,) = _HEADER_SIZE.unpack(reader.take(_HEADER_SIZE.size))
    require(size <= MAX_HEADER, f"its header is larger than {MAX_HEADER >> 20} MiB")
    header = json.loads(str(reader.take(size), "utf-8"))
    by_field = reader.table(Site, header["sites"])
    sites = {
        row: Site(**dict(zip(by_field, values, strict=True)))
        for row, values in enumerate(zip(*by_field.values(), strict=True))
    }
    parts = [_read_part(reader, described, sites) for described in header["parts"]]
    check_sites(sites.values())
    check_parts(parts)
    info = _read_info(header["info"])
    check_samples(parts, info)
    check_unit(parts, info)
    return Recording(parts, info)


def _read_part(reader: columns.Reader, described: Any, sites: dict[int, Site]) -> Part:
    require(isinstance(described["name"], str), "a thread's name is not text")
    functions = reader.table(FunctionTable, described["functions"])
    functions["site"] = [sites[row] for row in functions["site"]]
    edges = EdgeTable(**reader.table(EdgeTable, described["edges"]))
    tree = TreeTable(**reader.table(TreeTable, described["tree"])) if "tree" in described else None
    lines = described.get("lines") and LineTable(**reader.table(LineTable, described["lines"]))
    return Part(described["name"], FunctionTable(**functions), edges, tree, lines or None)


def _read_info(described: Any) -> Info:
    """A field has the type of its default. Tuples hold text, and None allows any plain value."""
    fields = {}
    for name, default in Info._field_defaults.items():
        if name not in described:
            continue
        value = described[name]
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            value = tuple(value)
        if isinstance(default, float) and type(value) is int and abs(value) < 2**63:
            value = float(value)
        allowed = (type(None), bool, int, float, str) if default is None else (type(default),)
        require(type(value) in allowed, f"its {name} field has the wrong type")
        require(type(value) is not float or value - value == 0, f"its {name} field is not finite")
        fields[name] = value
    return Info(**fields)
