"""Another process, as /proc shows it. Nothing here stops it or writes to it."""

import struct
from collections.abc import Iterator
from contextlib import suppress

from .unpatched import open, os, time

HEADER = struct.Struct("<6s26xQ16xH")  # magic, where the segments are, how many
SEGMENT = struct.Struct("<I12xQ16xQ8x")  # kind, address, size
DYNAMIC_ENTRY = struct.Struct("<QQ")
SYMBOL = struct.Struct("<I2xHQ8x")  # name, section, address
LOADED, DYNAMIC = 1, 2
NAMES, SYMBOLS, GNU_HASH = 5, 6, 0x6FFFFEF5
LARGEST_READ = 1 << 22
LONGEST_CHAIN = 1000

PARENT, FLAGS, START = 1, 6, 19  # among the fields that follow the name in `stat`
EXITING, FORKED_WITHOUT_EXEC = 0x4, 0x40
CLOCK_BOOTTIME = 7  # which `time` lacks in a Python that was built against an old C library


class UnreadableError(ValueError):
    """The memory is not there, or does not hold what it should."""


class Memory:
    """Another process's memory. Once that process ends or calls exec, nothing more can be read."""

    def __init__(self, pid: int) -> None:
        self.pid, self.descriptor = pid, -1
        self.descriptor = os.open(f"/proc/{pid}/mem", os.O_RDONLY)

    def __del__(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)

    def read(self, address: int, size: int) -> bytes:
        with suppress(OSError, OverflowError):
            data = os.pread(self.descriptor, size, address) if size <= LARGEST_READ else b""
            if len(data) == size:
                return data
        raise UnreadableError(f"the memory of process {self.pid} cannot be read at {address:#x}")

    def number(self, address: int, size: int = 8) -> int:
        return int.from_bytes(self.read(address, size), "little")

    def numbers(self, address: int, count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}Q", self.read(address, 8 * count))

    def find_symbols(self, *names: str) -> dict[str, int]:
        """The addresses of those names that the executable or a library of Python's exports.

        They are looked up as loaded, since the file may be deleted, replaced or in a container.
        """
        found: dict[str, int] = {}
        for start in self._images():
            with suppress(UnreadableError, KeyError):
                image = _Image(self, start)
                found = {name: at for name in names if (at := image.find(name.encode()))} | found
        return found

    def _images(self) -> list[int]:
        """The executable comes first, as it does for the loader."""
        executable = os.readlink(b"/proc/%d/exe" % self.pid)
        images = []
        with open(f"/proc/{self.pid}/maps", "rb") as maps:
            for line in maps:
                span, access, offset, _, _, *rest = line.rstrip(b"\n").split(None, 5)
                path = b"".join(rest)
                wanted = path == executable or b"python" in os.path.basename(path)
                if wanted and access.endswith(b"p") and int(offset, 16) == 0:
                    images.append((path != executable, int(span.partition(b"-")[0], 16)))
        return [start for _, start in sorted(images)]


class _Image:
    """An ELF file in memory."""

    def __init__(self, memory: Memory, start: int) -> None:
        magic, offset, count = HEADER.unpack(memory.read(start, HEADER.size))
        if magic != b"\x7fELF\x02\x01":
            raise UnreadableError("not a 64-bit little-endian ELF file")
        segments = list(SEGMENT.iter_unpack(memory.read(start + offset, count * SEGMENT.size)))
        first = {kind: (address, size) for kind, address, size in reversed(segments)}
        self._memory, self._bias = memory, start - first[LOADED][0]
        address, size = first[DYNAMIC]
        entries = memory.read(self._bias + address, size - size % DYNAMIC_ENTRY.size)
        # glibc adds the bias to these in place, and musl does not.
        self._tables = {
            tag: at if at >= start else at + self._bias
            for tag, at in DYNAMIC_ENTRY.iter_unpack(entries)
        }

    def find(self, name: bytes) -> int | None:
        memory, tables = self._memory, self._tables
        for index in self._candidates(name):
            entry = memory.read(tables[SYMBOLS] + index * SYMBOL.size, SYMBOL.size)
            at, section, address = SYMBOL.unpack(entry)
            if section and memory.read(tables[NAMES] + at, len(name) + 1) == name + b"\0":
                return int(self._bias + address)
        return None

    def _candidates(self, name: bytes) -> Iterator[int]:
        """The symbols in the name's bucket of the hash table."""
        memory, table = self._memory, self._tables[GNU_HASH]
        bucket_count, first_hashed, filter_words = struct.unpack("<III", memory.read(table, 12))
        code = 5381
        for byte in name:
            code = (code * 33 + byte) % 2**32
        buckets = table + 16 + 8 * filter_words
        first = bucket_count and memory.number(buckets + 4 * (code % bucket_count), 4)
        for index in range(first, first + LONGEST_CHAIN) if first else ():
            yield index
            if memory.number(buckets + 4 * (bucket_count + index - first_hashed), 4) & 1:
                return


def _status(process: int | str) -> list[bytes]:
    with open(f"/proc/{process}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()


def has_ended(pid: int) -> bool:
    """Also true while it exits, as it loses its memory and files before it becomes a zombie."""
    try:
        return bool(int(_status(pid)[FLAGS]) & EXITING)
    except OSError:
        return True


def program_start(process: int | str) -> float:
    """The time.time() at which it began, or the parent that it is a fork of. Raises OSError."""
    while int((status := _status(process))[FLAGS]) & FORKED_WITHOUT_EXEC:
        process = int(status[PARENT])
    after_boot = (int(status[START]) + 1) / os.sysconf("SC_CLK_TCK")
    return time.time() - time.clock_gettime(CLOCK_BOOTTIME) + after_boot


def descendants(pid: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for process in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):
            children.setdefault(int(_status(process)[PARENT]), []).append(int(process))
    found = [pid]
    for parent in found:
        found += children.pop(parent, ())
    return found[1:]


def outer_thread_ids(pid: int) -> dict[int, int]:
    """From the id that each thread has in its container to the one that this process sees."""
    ids: dict[int, int] = {}
    for thread in os.listdir(f"/proc/{pid}/task"):
        with suppress(OSError), open(f"/proc/{pid}/task/{thread}/status", "rb") as status:
            ids |= {int(row.split()[-1]): int(thread) for row in status if row[:6] == b"NSpid:"}
    return ids


def shares_namespace(pid: int, kind: str) -> bool:
    return os.path.samefile(f"/proc/{pid}/ns/{kind}", f"/proc/self/ns/{kind}")
