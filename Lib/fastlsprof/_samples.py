"""From the C sampler's memory to a Recording. Modules/sampler/store.h has its layout."""

import os
import struct
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ._c_frames import NO_INDEX, Library, Node, add_c_frames
from ._derive import part_from_lines
from ._identities import OTHER_THREADS, SiteNumberer, program_name, thread_name, unique_names
from ._recording import Recording
from ._tables import BUILTIN_FILE, ROOT, Info, LineTable, Site, floats, integers

NODE = struct.Struct("=IIIIQ")  # parent, function, line, captures, samples
BLOB = struct.Struct("=III4I4B")  # size, kind, first line, sizes of fields, of their characters
THREAD = struct.Struct("=QQ")  # id, native id
STAMP = struct.Struct("=QQQ")  # a library's inode, size and time of modification
PYTHON, LIBRARY, DEEPER_FRAMES = range(3)

ORDER = "le" if sys.byteorder == "little" else "be"
CODECS = {1: "latin-1", 2: f"utf-16-{ORDER}", 4: f"utf-32-{ORDER}"}


class Samples(NamedTuple):
    nodes: bytes
    blobs: bytes
    threads: bytes
    no_room: int
    unreadable: int
    late: int
    signal_taken: bool


def build(
    exported: tuple[bytes, bytes, bytes, int, int, int, bool],
    names: Mapping[int, str],
    interval: float,
    capacity: int,
    clock: str,
    native: bool,
    other_notes: Sequence[str],
) -> Recording:
    samples = Samples(*exported)
    sites, libraries = _functions(samples.blobs)
    nodes: list[Node] = list(NODE.iter_unpack(samples.nodes))
    python_only = 0
    if native:
        nodes, python_only = add_c_frames(nodes, libraries, sites)
    threads = list(THREAD.iter_unpack(samples.threads))
    trees = _trees(nodes)
    labels = [
        thread_name(threads[place][0], names.get(threads[place][1]))
        if place < len(threads)
        else OTHER_THREADS
        for place in trees
    ]
    parts = [
        part_from_lines(name, [sites[blob] for blob in tree.functions], tree.table(interval))
        for name, tree in zip(unique_names(labels), trees.values(), strict=True)
    ]
    kept = sum(tree.total[0] for tree in trees.values())
    notes = _losses(samples, kept, capacity)
    if samples.no_room or samples.unreadable > kept / 100:
        for note in notes:
            warnings.warn(note, RuntimeWarning, stacklevel=3)
    notes += other_notes
    if samples.late > kept / 10:
        notes.append(
            f"{samples.late:,} of {kept:,} samples were taken late, when the thread may have"
            " moved on. The machine was busy, or the interval is too short for it."
        )
    if samples.signal_taken:
        notes.append("The program took over SIGURG, so running threads gave no more C frames.")
    if python_only > kept / 10:
        notes.append(
            f"{python_only:,} of {kept:,} samples have no C frames, and count as their Python"
            " line's own time. Lines that run for longer get theirs, unless the thread"
            " blocks SIGURG."
        )
    return Recording(parts, Info(program_name(), tuple(notes), clock, interval))


def _losses(samples: Samples, kept: int, capacity: int) -> list[str]:
    taken = kept + samples.no_room + samples.unreadable
    notes = []
    if samples.no_room:
        notes.append(
            f"The sampler was full, and {samples.no_room:,} of {taken:,} samples were dropped."
            f" Raise capacity or --capacity above {capacity:,}."
        )
    if samples.unreadable:
        notes.append(
            f"{samples.unreadable:,} of {taken:,} samples were dropped, because the stack kept"
            " changing while it was read. For code like that, count calls with Profile."
        )
    return notes


def _functions(blobs: bytes) -> tuple[dict[int, Site], dict[int, Library]]:
    """By where each one's blob starts."""
    sites, libraries = {}, {}
    number = SiteNumberer()
    start = 0
    while start < len(blobs):
        size, kind, first_line, *sizes = BLOB.unpack_from(blobs, start)
        if kind == DEEPER_FRAMES:
            sites[start] = Site("<deeper frames>", BUILTIN_FILE, 0, "<deeper frames>")
        elif kind == LIBRARY:
            end = start + BLOB.size + sizes[0]
            stamp = STAMP.unpack_from(blobs, end) if sizes[1] else (0, 0, 0)
            libraries[start] = Library(os.fsdecode(blobs[start + BLOB.size : end]), stamp)
        else:
            texts, field = [], start + BLOB.size
            for length, width in zip(sizes[:3], sizes[4:7], strict=True):
                texts.append(_text(blobs[field : field + length], width))
                field += length
            name, qualified_name, file = texts
            sites[start] = number(Site(qualified_name, file, first_line, name))
        start += size
    return sites, libraries


def _text(data: bytes, width: int) -> str:
    try:
        return data.decode(CODECS[width], "surrogatepass")
    except UnicodeDecodeError:  # it was freed as it was being read
        return data.decode(CODECS[width], "replace")


class _Tree:
    """One thread's nodes, renumbered, without those that no sample reached."""

    def __init__(self, total: int) -> None:
        self.functions: dict[int, int] = {}  # from a blob's start to a row
        self.parent, self.function, self.line = integers([-1]), integers([ROOT]), integers([0])
        self.own, self.total = integers([0]), integers([total])

    def add(self, parent: int, blob: int, line: int, own: int, total: int) -> int:
        self.parent.append(parent)
        self.function.append(self.functions.setdefault(blob, len(self.functions)))
        self.line.append(line)
        self.own.append(own)
        self.total.append(total)
        return len(self.parent) - 1

    def table(self, interval: float) -> LineTable:
        own, total = (floats(n * interval for n in counts) for counts in (self.own, self.total))
        return LineTable(self.parent, self.function, self.line, self.total, own, total)


def _trees(nodes: Sequence[Node]) -> dict[int, _Tree]:
    """By the thread's place in the store."""
    # A sample that ends at a root found only a frame that was being set up.
    totals = [0 if parent == NO_INDEX else samples for parent, _, _, _, samples in nodes]
    for index in reversed(range(len(nodes))):
        if nodes[index][0] != NO_INDEX:
            totals[nodes[index][0]] += totals[index]

    trees: dict[int, _Tree] = {}
    homes: dict[int, tuple[_Tree, int]] = {}
    for index, (parent, function, line, _, samples) in enumerate(nodes):
        if totals[index] and parent == NO_INDEX:
            trees[function] = _Tree(totals[index])
            homes[index] = trees[function], 0
        elif totals[index]:
            tree, row = homes[parent]
            homes[index] = tree, tree.add(row, function, line, samples, totals[index])
    return trees
