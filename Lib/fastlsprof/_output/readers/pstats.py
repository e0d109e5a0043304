"""Reading a pstats file, with or without our trailer. Modules/base/pstats.h describes its table.

marshal.loads() is not made for damaged input: it allocates whatever a length asks for, and builds
code objects. The reader here needs memory and time only for the bytes that are really there.
"""

import struct
from typing import Any

from fastlsprof._model.columns import integers
from fastlsprof._model.data import ALL_TRACKS, SAMPLED, Info, Note, ProfileData
from fastlsprof._model.symbols import Symbol
from fastlsprof._model.tables import CALLS_AND_TIMES, EdgeTable, FunctionTable
from fastlsprof._model.tracks import Track, TrackId
from fastlsprof._output.native import trailer
from fastlsprof._output.native.checks import (
    MIN_INTERVAL,
    BadFile,
    check_ranges,
    check_tracks,
    require,
)

Label = tuple[str, int, str]

NO_EDGE_TIMES = Note(
    "no-edge-times", "This profile has counts for each function's callers, but no times for them."
)

_USUAL_INTERVAL = 0.001  # stands in where there is no sample to tell by; no report shows it


CUT_SHORT = "it is cut short"
NOT_PSTATS = "it is damaged, or is not a profile"
OF_PYTHON_2 = "Python 2 saved it, in a format that Python 3 cannot read: record it again"
_SAMPLED_KEY = ("__sampled__",)  # the key by which Python's own sampler marks its files

_REMEMBERED = 0x80  # in a type code: a reference may point to this object later
_REFERENCE, _INT, _LONG, _FLOAT, _TEXT_FLOAT, _TRUE, _DICT, _DICT_END = b"rilgfT{0"
_SHORT_TUPLE, _TUPLE = b")("
_SHORT_STRINGS, _STRINGS = b"zZ", b"aAut"
_BYTES, _CODE, _FROZENSET, _SLICE, _COMPLEX, _PYTHON_2_REFERENCE = b"sc>:yR"
_CONSTANTS = b"NF."  # None, False and ..., which only a code object holds
_MAX_DEPTH = 4  # the table, a row, its callers, a caller's values
_MAX_TUPLE = 5
_MAX_DIGITS = 5  # of 15 bits
_MAX_DEPTH_IN_CODE = 200

_int32 = struct.Struct("<i").unpack_from
_uint32 = struct.Struct("<I").unpack_from
_float64 = struct.Struct("<d").unpack_from


def decode(data: bytes) -> tuple[ProfileData, str | None]:
    """Return the profile and, if only its pstats part could be read, what became of the rest."""
    try:
        return trailer.decode(data), None
    except trailer.TooNew:
        raise
    except BadFile as error:
        damage = str(error)
    table, size = _unmarshal(data)
    by_pythons_sampler = table.pop(_SAMPLED_KEY, False)
    notes: list[Note] = []
    try:
        # Rows could share one dict of callers by reference, and so multiply its size.
        require(sum(len(row[4]) for row in table.values()) < size, NOT_PSTATS)
        track = _to_track(table, notes)
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError):
        raise BadFile(NOT_PSTATS) from None
    check_tracks([track])
    info = Info(notes=tuple(notes), by_line=bool(by_pythons_sampler))
    profile = ProfileData([track] if table else [], info)
    check_ranges(profile)
    if by_pythons_sampler or trailer.kind_in(data[size:]) == SAMPLED:
        profile = _as_samples(profile)
        check_ranges(profile)
    return profile, damage if size < len(data) else None


def _as_samples(profile: ProfileData) -> ProfileData:
    """Read the calls of a pstats table as samples. It has their interval only in its times."""
    tracks, interval = [], _USUAL_INTERVAL
    for track in profile.tracks:  # one at most
        functions = track.functions
        if samples := sum(functions.count):
            interval = float(f"{sum(functions.total_time) / samples:.12g}")
            require(interval >= MIN_INTERVAL, "its samples take no time")
        ended = integers(
            max(0, min(round(time / interval), every))
            for time, every in zip(functions.self_time, functions.count, strict=True)
        )
        no_calls = dict.fromkeys(("calls", "primitive_calls"))
        functions = functions.replace(samples=functions.count, self_samples=ended, **no_calls)
        edges = track.edges.replace(samples=track.edges.count, **no_calls)
        tracks.append(track._replace(functions=functions, edges=edges))
    return profile.replace(tracks, kind=SAMPLED, clock="unknown", interval=interval)


def _to_track(table: dict[Label, Any], notes: list[Note]) -> Track:
    """Convert a pstats table. A value of the wrong type makes the typed columns raise."""
    functions, edges = [], []
    rows = {label: row for row, label in enumerate(table)}
    for callee, (*_, callers) in enumerate(table.values()):
        for caller, values in callers.items():
            if isinstance(values, int):  # as the profile module writes them
                values = values, values, 0.0, 0.0
                if NO_EDGE_TIMES not in notes:
                    notes.append(NO_EDGE_TIMES)
            # The caller may have no row yet.
            edges.append((rows.setdefault(caller, len(rows)), callee, *values))
    for label in rows:
        file, line, name = label
        require(abs(line) < 2**63, NOT_PSTATS)
        primitive, calls, own, total, _ = table.get(label, (0, 0, 0, 0, None))
        functions.append((Symbol(name, file, line, name), calls, primitive, own, total))
    return Track(
        TrackId(ALL_TRACKS),
        FunctionTable.from_rows(CALLS_AND_TIMES, functions),
        EdgeTable.from_rows(CALLS_AND_TIMES, edges),
    )


def starts_a_dict(data: bytes) -> bool:
    """Whether the first two bytes could be those of a pstats file."""
    codes = [byte & ~_REMEMBERED for byte in data[:2]]
    return codes in ([_DICT], [_DICT, _DICT_END], [_DICT, _SHORT_TUPLE], [_DICT, _TUPLE])


def _unmarshal(data: bytes) -> tuple[Any, int]:
    """Return the first object in *data*, whose dicts have labels as keys, and where it ends."""
    reader = _Reader(data)
    try:
        return reader.read(0), reader.position
    except (IndexError, struct.error):
        raise BadFile(CUT_SHORT) from None
    except ValueError:
        raise BadFile(NOT_PSTATS) from None


def _as_label(key: Any) -> Any:
    """The profile module names a row after the command that it ran, which may be bytes or code."""
    if key == _SAMPLED_KEY:
        return key
    require(type(key) is tuple and len(key) == 3 and type(key[1]) is int, NOT_PSTATS)
    file, line, name = key
    require(type(file) is not bytes, OF_PYTHON_2)
    name = name.decode(errors="replace") if type(name) is bytes else name
    require(type(file) is type(name) is str, NOT_PSTATS)
    return file, line, name


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0
        self.remembered: list[object] = []
        self.is_in_code = False  # where values are only read to get past them

    def read(self, depth: int) -> object:
        data, start = self.data, self.position + 1
        code = data[start - 1] & ~_REMEMBERED
        if code == _REFERENCE:
            self.position = start + 4
            index = _uint32(data, start)[0]
            require(index < len(self.remembered), NOT_PSTATS)
            return self.remembered[index]

        slot = None
        if data[start - 1] & _REMEMBERED:
            slot = len(self.remembered)
            self.remembered.append(None)  # until it is complete, so nothing can contain itself
        value: object
        self.position = start
        if code == _FLOAT:
            self.position += 8
            value = _float64(data, start)[0]
        elif code == _INT:
            self.position += 4
            value = _int32(data, start)[0]
        elif code in (_SHORT_TUPLE, _TUPLE):
            size = self._size(short=code == _SHORT_TUPLE)
            require(self.is_in_code or (size <= _MAX_TUPLE and depth < _MAX_DEPTH), NOT_PSTATS)
            value = self._several(size, depth)
        elif code in _SHORT_STRINGS or code in _STRINGS:
            text = self._take(self._size(short=code in _SHORT_STRINGS))
            value = text.decode("utf-8", "surrogatepass")
        elif code == _DICT:
            value = self._dict(depth)
        elif code == _LONG:
            value = self._long()
        elif code == _TEXT_FLOAT:
            value = float(self._take(self._size(short=True)))
        elif code == _TRUE:
            value = True
        elif code == _BYTES:
            value = self._take(self._size(short=False))
        elif code == _CODE:
            value = self._code(depth)
        else:
            require(code != _PYTHON_2_REFERENCE, OF_PYTHON_2)
            value = self._constant_of_code(code, depth)
        if slot is not None:
            self.remembered[slot] = value
        return value

    def _several(self, count: int, depth: int) -> tuple[object, ...]:
        require(depth < _MAX_DEPTH_IN_CODE, NOT_PSTATS)
        return tuple([self.read(depth + 1) for _ in range(count)])

    def _code(self, depth: int) -> str:
        """Describe a code object, which has had these fields since Python 3.11."""
        was_in_code, self.is_in_code = self.is_in_code, True
        self._take(5 * 4)  # the counts of arguments, the size of the stack and the flags
        *_, file, name, _ = self._several(8, depth)
        self._take(4)  # the first line
        self._several(2, depth)  # the tables of lines and of exceptions
        self.is_in_code = was_in_code
        require(type(file) is type(name) is str, NOT_PSTATS)
        return f"<code {name} of {file}>"

    def _constant_of_code(self, code: int, depth: int) -> object:
        require(self.is_in_code and code in (*_CONSTANTS, _COMPLEX, _FROZENSET, _SLICE), NOT_PSTATS)
        if code == _COMPLEX:
            self._take(16)
        elif code not in _CONSTANTS:
            self._several(3 if code == _SLICE else self._size(short=False), depth)
        return None

    def _take(self, size: int) -> bytes:
        start = self.position
        self.position += size
        require(self.position <= len(self.data), CUT_SHORT)
        return self.data[start : self.position]

    def _size(self, short: bool) -> int:
        return int.from_bytes(self._take(1 if short else 4), "little")

    def _long(self) -> int:
        size = _int32(self._take(4))[0]
        if self.is_in_code and abs(size) > _MAX_DIGITS:
            return len(self._take(2 * abs(size)))
        require(abs(size) <= _MAX_DIGITS, NOT_PSTATS)
        digits = struct.unpack(f"<{abs(size)}H", self._take(2 * abs(size)))
        magnitude: int = sum(digit << 15 * place for place, digit in enumerate(digits))
        return -magnitude if size < 0 else magnitude

    def _dict(self, depth: int) -> dict[object, object]:
        require(depth < _MAX_DEPTH, NOT_PSTATS)
        items = {}
        while self.data[self.position] != _DICT_END:
            # Checked before it is hashed: a tuple of references to tuples can take for ever.
            key = _as_label(self.read(depth + 1))
            items[key] = self.read(depth + 1)
        self.position += 1
        return items
