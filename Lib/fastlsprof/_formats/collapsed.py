"""Collapsed stacks, for flamegraph.pl and its kin: frames joined by ";", then nanoseconds."""

import re

from .._recording import Recording
from .stacks import Frame, stacks_of

MAX_TEXT = 50 * 2**20  # bytes in all kept paths together

_NUMBER_AT_THE_END = re.compile(r" (?=[\d.]+$)")


def encode(recording: Recording) -> bytes:
    frames, (stacks,), _ = stacks_of([recording._whole], MAX_TEXT, lambda f: len(_text(f)) + 1)
    texts = [_text(frame) for frame in frames]
    return b"".join(
        b"%s %d\n" % (b";".join([texts[frame] for frame in stack.frames]), stack.nanoseconds)
        for stack in stacks
        if stack.nanoseconds
    )


def _text(frame: Frame) -> bytes:
    """The format has no escapes, and a last word that is a number would pass for a count."""
    return _NUMBER_AT_THE_END.sub("_", frame.label.replace(";", ",").strip() or "_").encode()
