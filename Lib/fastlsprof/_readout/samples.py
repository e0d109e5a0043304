"""From the sampler's columns to the model."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fastlsprof._model.columns import from_bytes, integers
from fastlsprof._model.data import SAMPLED, SAMPLES_DROPPED, Info, Note, ProfileData
from fastlsprof._model.symbols import AWAIT, GARBAGE_COLLECTION, Symbol, kept_apart, without_source
from fastlsprof._model.tables import Tags, count_of
from fastlsprof._model.trees import track_from_samples

from .tracks import profile_of, track_name

if TYPE_CHECKING:
    from fastlsprof._core import _Samples

PYTHON, LIBRARY, DEEPER_FRAMES, COLLECTION, WAIT = range(5)  # what a frame is in
MARKERS = {
    DEEPER_FRAMES: without_source("<deeper frames>"),
    COLLECTION: GARBAGE_COLLECTION,
    WAIT: AWAIT,
}

NUMBER_SIZE = 8  # in the variables that label samples
TOO_MANY_TAGS = (("tags", "<too many>"),)
TAGS: dict[int, Tags] = {0: (), 1: TOO_MANY_TAGS}  # every set that `tag` has made, by its number
TAGS_DROPPED = Note(
    "too-many-tags",
    "The program made more than 10,000 different sets of tags, and later ones show as"
    " tags=<too many>. Tag with values that repeat: a route's pattern, not its path.",
)

SIGNAL_TAKEN, FILTER, NOT_DUMPABLE, NO_PROC = 1, 2, 4, 8  # as in store.h
WHY_NO_C_FRAMES = {
    SIGNAL_TAKEN: "The program took over SIGURG, so running threads gave no more C frames.",
    FILTER: (
        "Running threads gave no C frames, because a seccomp filter may forbid process_vm_readv"
        " or timer_create. If it allows them and kills for nothing, set FASTLSPROF_SECCOMP=ignore."
    ),
    NOT_DUMPABLE: (
        "Waiting threads gave no C frames: Linux hides their registers once a process has changed"
        " its user or group, or is otherwise not dumpable. Start it as the user that it runs as."
    ),
    NO_PROC: "There are no C frames without /proc, which lists the libraries. Mount it.",
}


def lateness_matters(late: int, kept: int) -> bool:
    """Chance alone moves a function's count by up to the root of the number of samples."""
    return late > max(kept / 10, 2 * math.sqrt(kept))


def read(
    samples: "_Samples",
    names: Mapping[int, str],
    info: Info,
    capacity: int,
    native: bool,
    name_of: Callable[[int, int], str] | None = None,
) -> tuple[ProfileData, bool]:
    """Also returns whether so many samples were dropped that the user should be warned.

    *names* are those of the threads, by their native ids. Where tracks are not threads, *name_of*
    names each, from its number and its thread's native id.
    """
    functions, threads, no_room, unreadable, late, obstacles = samples
    python = {key: Symbol(*fields) for key, kind, fields in functions if kind == PYTHON}
    symbols = dict(zip(python, kept_apart(python.values()), strict=True))
    symbols |= {key: MARKERS[kind] for key, kind, _ in functions if kind in MARKERS}
    stacks: list[Sequence[Any]] = [from_bytes("qqqqq", columns) for _, _, columns in threads]
    # A root has that in place of a line. A number that was read as its memory was reused is none.
    tags = [TAGS.get(lines[0], ()) for _, _, lines, *_ in stacks]
    stacks = [(p, f, integers([0, *lines[1:]]), *rest) for p, f, lines, *rest in stacks]
    python_only = 0
    if native:
        from .c_frames import add_c_frames

        libraries = {k: (os.fsdecode(f[0]), f[1]) for k, kind, f in functions if kind == LIBRARY}
        stacks, python_only = add_c_frames(stacks, libraries, symbols)
    tracks, owners = [], []
    for (number, native_id, _), (*places, _, ended), its_tags in zip(
        threads, stacks, tags, strict=True
    ):
        name = name_of(number, native_id) if name_of else track_name(number, names.get(native_id))
        if track := track_from_samples(name, symbols, (*places, ended), info.interval):
            tracks.append(track._replace(tags=its_tags))
            owners.append(number)

    kept = sum(map(count_of, tracks))
    taken, notes = kept + no_room + unreadable, []
    if no_room:
        text = (
            f"The sampler was full, and {no_room:,} of {taken:,} samples were dropped."
            f" Raise capacity or --capacity above {capacity:,}."
        )
        notes.append(Note(SAMPLES_DROPPED, text))
    if unreadable:
        text = (
            f"{unreadable:,} of {taken:,} samples were dropped, because the stack kept"
            " changing while it was read. For code like that, count calls with Profile."
        )
        notes.append(Note(SAMPLES_DROPPED, text))
    if any(track.tags == TOO_MANY_TAGS for track in tracks):
        notes.append(TAGS_DROPPED)
    notes += info.notes
    if lateness_matters(late, kept):
        text = (
            f"{late:,} of {kept:,} samples were taken late, so waits may be overstated and short"
            " work missed. The machine was busy, or the interval is too short for it."
        )
        notes.append(Note("samples-late", text))
    if obstacles & NO_PROC and info.clock == "cpu":
        text = (
            "Without /proc, a thread that waits for a CPU looks like one that sleeps, so CPU time"
            " may have gone to the wait that followed it. Mount /proc."
        )
        notes.append(Note("no-proc", text))
    if native and obstacles:
        notes += [
            Note("no-c-frames", why) for bit, why in WHY_NO_C_FRAMES.items() if obstacles & bit
        ]
    elif python_only > kept / 10:
        text = (
            f"{python_only:,} of {kept:,} samples have no C frames, and count as their Python"
            " line's own time. Lines that run for longer get theirs, unless the thread"
            " blocks SIGURG."
        )
        notes.append(Note("no-c-frames", text))
    profile = profile_of(tracks, info._replace(kind=SAMPLED, notes=tuple(notes)), owners)
    return profile, no_room > 0 or unreadable > kept / 100
