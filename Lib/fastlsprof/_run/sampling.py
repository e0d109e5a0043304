"""A sample holds the whole stack, so what launched the program has to be taken out of it."""

import os

from fastlsprof._model.data import ProfileData
from fastlsprof._model.symbols import Symbol
from fastlsprof._model.tables import Track
from fastlsprof._model.trees import self_samples, track_from_samples
from fastlsprof._recorders.sampler import Sampler
from fastlsprof._run.target import launch, launch_awaiting

_LAUNCH = launch.__code__
_LAUNCHERS = launch.__name__, launch_awaiting.__name__
# What starts and stops a run. The rest of the package, such as Profile.runcall or a scope's
# wrapper, runs only because the program calls it, and is a part of the program.
_OUR_FILES = os.path.dirname(_LAUNCH.co_filename) + os.sep, Sampler.disable.__code__.co_filename


def without_our_frames(profile: ProfileData) -> ProfileData:
    """What `launch` runs moves to the root, and samples in our own code go."""
    tracks = (_of_program(track, profile.info.interval) for track in profile.tracks)
    return profile.replace(filter(None, tracks))


def _of_program(track: Track, interval: float) -> Track | None:
    symbols, lines = track.functions.symbol, track.lines
    assert lines is not None
    stands_for: list[int | None] = [0]  # for each node: itself, the root, or nothing
    for node in range(1, len(lines.parent)):
        symbol, above = symbols[lines.function[node]], stands_for[lines.parent[node]]
        launches = symbol.file == _LAUNCH.co_filename and symbol.plain_name in _LAUNCHERS
        if launches or (above == 0 and _runs_a_module(symbol)):
            stands_for.append(0)
        else:
            stands_for.append(None if above is None or symbol.file.startswith(_OUR_FILES) else node)
    parents = [-1, *(stands_for[parent] or 0 for parent in lines.parent[1:])]
    ended = [n if stands_for[node] == node else 0 for node, n in enumerate(self_samples(lines))]
    stacks = parents, lines.function, lines.line, ended
    trimmed = track_from_samples(track.name, symbols, stacks, interval)
    return trimmed and trimmed._replace(tags=track.tags)


def _runs_a_module(symbol: Symbol) -> bool:
    in_runpy = symbol.file == "<frozen runpy>" or os.path.basename(symbol.file) == "runpy.py"
    return in_runpy and symbol.plain_name in ("_run_module_as_main", "_run_code")
