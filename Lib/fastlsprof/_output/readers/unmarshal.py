"""The part of the marshal format that pstats files use.

marshal.loads() is not made for damaged input: it allocates whatever a length asks for, and builds
code objects. Here memory and time are proportional to the bytes that are really there.
"""

import struct
from typing import Any

from fastlsprof._output.native.checks import BadFile, require

CUT_SHORT = "it is cut short"
NOT_PSTATS = "it is damaged, or is not a profile"
SAMPLED = ("__sampled__",)  # a key by which Python's own sampler marks its files

_REMEMBERED = 0x80  # in a type code: a reference may point to this object later
_REFERENCE, _INT, _LONG, _FLOAT, _TEXT_FLOAT, _TRUE, _DICT, _DICT_END = b"rilgfT{0"
_SHORT_TUPLE, _TUPLE = b")("
_SHORT_STRINGS, _STRINGS = b"zZ", b"aAut"
_MAX_DEPTH = 4  # the table, a row, its callers, a caller's values
_MAX_TUPLE = 5
_MAX_DIGITS = 5  # of 15 bits

_int32 = struct.Struct("<i").unpack_from
_uint32 = struct.Struct("<I").unpack_from
_float64 = struct.Struct("<d").unpack_from


def starts_a_dict(data: bytes) -> bool:
    """Whether the first two bytes could be those of a pstats file."""
    codes = [byte & ~_REMEMBERED for byte in data[:2]]
    return codes in ([_DICT], [_DICT, _DICT_END], [_DICT, _SHORT_TUPLE], [_DICT, _TUPLE])


def read(data: bytes) -> tuple[Any, int]:
    """Return the first object in *data*, whose dicts have labels as keys, and where it ends."""
    reader = _Reader(data)
    try:
        return reader.read(0), reader.position
    except (IndexError, struct.error):
        raise BadFile(CUT_SHORT) from None
    except ValueError:
        raise BadFile(NOT_PSTATS) from None


def _is_label(key: Any) -> bool:
    return (
        type(key) is tuple
        and len(key) == 3
        and type(key[0]) is type(key[2]) is str
        and type(key[1]) is int
    )


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0
        self.remembered: list[object] = []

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
            require(size <= _MAX_TUPLE and depth < _MAX_DEPTH, NOT_PSTATS)
            value = tuple([self.read(depth + 1) for _ in range(size)])
        elif code in _SHORT_STRINGS or code in _STRINGS:
            text = self._take(self._size(short=code in _SHORT_STRINGS))
            value = text.decode("utf-8", "surrogatepass")
        elif code == _DICT:
            value = self._dict(depth)
        elif code == _LONG:
            value = self._long()
        elif code == _TEXT_FLOAT:
            value = float(self._take(self._size(short=True)))
        else:
            require(code == _TRUE, NOT_PSTATS)
            value = True
        if slot is not None:
            self.remembered[slot] = value
        return value

    def _take(self, size: int) -> bytes:
        start = self.position
        self.position += size
        require(self.position <= len(self.data), CUT_SHORT)
        return self.data[start : self.position]

    def _size(self, short: bool) -> int:
        return int.from_bytes(self._take(1 if short else 4), "little")

    def _long(self) -> int:
        size = _int32(self._take(4))[0]
        require(abs(size) <= _MAX_DIGITS, NOT_PSTATS)
        digits = struct.unpack(f"<{abs(size)}H", self._take(2 * abs(size)))
        magnitude: int = sum(digit << 15 * place for place, digit in enumerate(digits))
        return -magnitude if size < 0 else magnitude

    def _dict(self, depth: int) -> dict[object, object]:
        require(depth < _MAX_DEPTH, NOT_PSTATS)
        items = {}
        while self.data[self.position] != _DICT_END:
            key = self.read(depth + 1)
            # Checked before it is hashed: a tuple of references to tuples can take for ever.
            require(_is_label(key) or key == SAMPLED, NOT_PSTATS)
            items[key] = self.read(depth + 1)
        self.position += 1
        return items
