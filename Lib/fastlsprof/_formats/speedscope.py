"""speedscope's own format, with a "sampled" profile for each thread."""

import json

from .._measures import measure_of
from .._names import clean
from .._recording import Recording
from .._version import __version__
from .stacks import Frame, Stack, stacks_of

SCHEMA = "https://www.speedscope.app/file-format-schema.json"


def encode(recording: Recording) -> bytes:
    info = recording._info
    frames, threads, pruned = stacks_of(recording._parts, info)
    profiles = [
        _profile(part.name, stacks) for part, stacks in zip(recording._parts, threads, strict=True)
    ]
    measure = measure_of(info)
    clock = filter(None, [measure.basis or measure.kind])
    document = {
        "$schema": SCHEMA,
        "exporter": f"fastlsprof {__version__}",
        # The format has no other place for notes.
        "name": clean(" - ".join([info.title or "profile", *clock, *info.notes, *pruned])),
        "shared": {"frames": [_frame(frame) for frame in frames]},
        "profiles": profiles,
    }
    return json.dumps(document, separators=(",", ":"), allow_nan=False).encode()


def _frame(frame: Frame) -> dict[str, object]:
    place = {"file": frame.file, "line": frame.line} if frame.file else {}
    return {"name": frame.name + frame.twin, **place}


def _profile(name: str, stacks: list[Stack]) -> dict[str, object]:
    stacks = [stack for stack in stacks if stack.nanoseconds]
    weights = [stack.nanoseconds for stack in stacks]
    return {
        "type": "sampled",
        "name": clean(name),
        "unit": "nanoseconds",
        "startValue": 0,
        "endValue": sum(weights),
        "samples": [stack.frames for stack in stacks],
        "weights": weights,
    }
