"""speedscope's own format, with a "sampled" profile for each thread."""

import json

from fastlsprof._model.data import ProfileData
from fastlsprof._model.names import clean
from fastlsprof._model.tracks import Track
from fastlsprof._output.wording import wording_of
from fastlsprof._version import __version__

from .stacks import Frame, Stack, as_lines, stacks_of

SCHEMA = "https://www.speedscope.app/file-format-schema.json"


def encode(profile: ProfileData, lines: bool = False) -> bytes:
    profile = as_lines(profile, lines)
    info, tracks = profile.info, [thread.whole for thread in profile.threads]
    frames, threads, pruned = stacks_of(tracks, info)
    words = wording_of(info)
    clock = filter(None, [words.basis or words.kind])
    name = [info.title or "profile", *clock, *(note.text for note in info.notes), *pruned]
    document = {
        "$schema": SCHEMA,
        "exporter": f"fastlsprof {__version__}",
        "name": clean(" - ".join(name)),  # the format has no other place for notes
        "shared": {"frames": [_frame(frame) for frame in frames]},
        "profiles": list(map(_profile, tracks, threads)),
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
