"""speedscope's own format, with a "sampled" profile for each thread."""

import json

from fastlsprof._model.data import ProfileData
from fastlsprof._model.tables import Track
from fastlsprof._reports.measures import measure_of
from fastlsprof._reports.names import clean
from fastlsprof._version import __version__

from .stacks import Frame, Stack, stacks_of

SCHEMA = "https://www.speedscope.app/file-format-schema.json"


def encode(profile: ProfileData) -> bytes:
    info = profile.info
    frames, threads, pruned = stacks_of(profile.threads, info)
    measure = measure_of(info)
    clock = filter(None, [measure.basis or measure.kind])
    name = [info.title or "profile", *clock, *(note.text for note in info.notes), *pruned]
    document = {
        "$schema": SCHEMA,
        "exporter": f"fastlsprof {__version__}",
        "name": clean(" - ".join(name)),  # the format has no other place for notes
        "shared": {"frames": [_frame(frame) for frame in frames]},
        "profiles": list(map(_profile, profile.threads, threads)),
    }
    return json.dumps(document, separators=(",", ":"), allow_nan=False).encode()


def _frame(frame: Frame) -> dict[str, object]:
    place = {"file": frame.file, "line": frame.line} if frame.file else {}
    return {"name": frame.name + frame.twin, **place}


def _profile(track: Track, stacks: list[Stack]) -> dict[str, object]:
    stacks = [stack for stack in stacks if stack.nanoseconds]
    weights = [stack.nanoseconds for stack in stacks]
    return {
        "type": "sampled",
        "name": clean(track.name),
        "unit": "nanoseconds",
        "startValue": 0,
        "endValue": sum(weights),
        "samples": [stack.frames for stack in stacks],
        "weights": weights,
    }
