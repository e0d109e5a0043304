"""Which function is at an address of a library or an executable, from its ELF file.

Only 64-bit little-endian files are read. Any other, or one missing or damaged, has no names.
"""

import stat
import struct
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple

from .demangle import demangle
from .unpatched import open, os

Stamp = tuple[int, int, int]  # inode, size, nanoseconds of the last modification

DEBUG_FOLDER = "/usr/lib/debug/.build-id"

HEADER = struct.Struct("<6s26xQQ6xHHHH2x")
SEGMENT = struct.Struct("<I4xQQ8xQ16x")  # kind, offset, address, size
SECTION = struct.Struct("<4xI16xQQI20x")  # kind, offset, size, link
SYMBOL = struct.Struct("<IBxHQQ")  # name, binding and kind, section, address, size
NOTE = struct.Struct("<III")  # sizes of the owner and of the content, kind
SYMBOL_TABLES, NOTES, UNWIND_INDEX = (2, 11), 7, 0x6474E550
FUNCTION, LOCAL, BUILD_ID = 2, 0, 3
USUAL_INDEX_ENCODING = b"\x01\x1b\x03\x3b"


class Function(NamedTuple):
    start: int
    name: str | None


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_size, status.st_mtime_ns


class ElfFunctions:
    """The functions of one file. With a stamp, of that very file and none that took its place."""

    def __init__(self, path: str, stamp: Stamp | None = None) -> None:
        self._named: dict[int, tuple[int, bytes]] = {}  # from a start to a size and a name
        self._unwindable: list[int] = []
        with suppress(OSError, ValueError, struct.error), _open_elf(path, stamp) as elf:
            self._add(elf)
            self._unwindable = elf.function_starts()
            if build_id := elf.build_id():
                with _open_elf(f"{DEBUG_FOLDER}/{build_id[:2]}/{build_id[2:]}.debug") as debug:
                    self._add(debug)
        self._starts = sorted(self._named)

    def function_at(self, address: int) -> Function:
        """The address is as the file numbers them: that in memory, less the load bias."""
        if place := bisect_right(self._starts, address):
            start = self._starts[place - 1]
            size, name = self._named[start]
            if address < start + max(size, 1):
                return Function(start, demangle(name.partition(b"@")[0]))
        place = bisect_right(self._unwindable, address)
        return Function(self._unwindable[place - 1] if place else address, None)

    def _add(self, elf: "_Elf") -> None:
        """Of several names for one function, the exported and plainest wins."""
        for *_, name, start, size in sorted(
            (is_local, len(name) - len(name.lstrip(b"_")), len(name), name, start, size)
            for name, start, size, is_local in elf.functions()
        ):
            self._named.setdefault(start, (size, name))


@contextmanager
def _open_elf(path: str, stamp: Stamp | None = None) -> Iterator["_Elf"]:
    no_wait = getattr(os, "O_NONBLOCK", 0)  # A named pipe would block. Windows lacks the flag.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | no_wait)) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode) or stamp not in (None, stamp_of(status)):
            raise ValueError("not the file that was loaded")
        yield _Elf(file, status.st_size)


class _Elf:
    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file, self._size = file, size
        magic, segments, sections, _, segment_count, _, section_count = HEADER.unpack(
            self._read(0, HEADER.size)
        )
        if magic != b"\x7fELF\x02\x01":
            raise ValueError("not a 64-bit little-endian ELF file")
        self._segments = self._table(SEGMENT, segments, segment_count * SEGMENT.size)
        self._sections = self._table(SECTION, sections, section_count * SECTION.size)

    def _read(self, offset: int, size: int) -> bytes:
        if offset + size > self._size:
            raise ValueError("the file is cut short")
        self._file.seek(offset)
        return self._file.read(size)

    def _table(self, row: struct.Struct, offset: int, size: int) -> list[tuple[int, ...]]:
        return list(row.iter_unpack(self._read(offset, size)))

    def functions(self) -> Iterator[tuple[bytes, int, int, bool]]:
        """The name, start and size of each, and whether it is local."""
        tables = {kind: rest for kind, *rest in self._sections if kind in SYMBOL_TABLES}
        for offset, size, link in tables.values():
            if link >= len(self._sections):
                raise ValueError("a table of symbols has no names")
            names = self._read(*self._sections[link][1:3])
            for at, info, section, start, length in self._table(SYMBOL, offset, size):
                if info & 15 == FUNCTION and section and (end := names.find(0, at)) > at:
                    yield names[at:end], start, length, info >> 4 == LOCAL

    def function_starts(self) -> list[int]:
        """From the index of the tables for unwinding, which stripping leaves in place."""
        for kind, offset, address, size in self._segments:
            if kind == UNWIND_INDEX:
                index = self._read(offset, size)
                if index.startswith(USUAL_INDEX_ENCODING):
                    (count,) = struct.unpack_from("<I", index, 8)
                    rows = struct.iter_unpack("<i4x", index[12 : 12 + 8 * count])
                    return sorted(address + start for (start,) in rows)
        return []

    def build_id(self) -> str:
        for kind, offset, size, _ in self._sections:
            if kind == NOTES and size > NOTE.size:
                note = self._read(offset, min(size, 256))
                owner_size, id_size, note_kind = NOTE.unpack_from(note)
                if (owner_size, note_kind, note[12:16]) == (4, BUILD_ID, b"GNU\0"):
                    return note[16 : 16 + id_size].hex()
        return ""
