"""What a Sampler knows of another process besides its stacks. It outlasts the process."""

import operator
import os
from contextlib import suppress
from typing import NamedTuple

from fastlsprof import _core
from fastlsprof._model.data import Info, ProfileData
from fastlsprof._model.symbols import Symbol
from fastlsprof._model.tables import Track
from fastlsprof._model.trees import self_samples
from fastlsprof._os.process import program_start, shares_namespace
from fastlsprof._readout.folders import folders_of
from fastlsprof._readout.foreign import Interpreter
from fastlsprof._readout.samples import read
from fastlsprof._readout.sources import with_untouched_sources
from fastlsprof._readout.tracks import track_name

DUMP_CAPACITY = 1_000_000


class Stack(NamedTuple):
    heading: str
    frames: list[tuple[Symbol, int]]  # with their lines, outermost first


class Attached:
    def __init__(self, pid: int, clock: str) -> None:
        if not 0 < (pid := operator.index(pid)) < 2**31:
            raise ValueError(f"pid must be the id of a process, not {pid!r}")
        self.interpreter = Interpreter(pid)
        if clock == "cpu" and not shares_namespace(pid, "pid"):
            raise ValueError(
                f"process {pid} is in a container, which numbers its threads differently;"
                " use the wall clock, or run fastlsprof in that container"
            )
        self._here = os.readlink(f"/proc/{pid}/cwd")
        self._start = 0.0  # since when its files have to be untouched
        with suppress(OSError):
            if shares_namespace(pid, "mnt") and os.path.samefile(f"/proc/{pid}/root", "/"):
                self._start = program_start(pid)
        self._settings: dict[str, list[str]] = {}
        self.thread_names: dict[int, str] = {}
        self.refresh(set())

    def refresh(self, sampled: set[int]) -> None:
        """Of threads that have ended, only those that were *sampled* keep their names."""
        kept = {key: name for key, name in self.thread_names.items() if key in sampled}
        self.thread_names = kept | self.interpreter.thread_names()
        settings = self.interpreter.settings("argv", "path", "prefix", "_stdlib_dir")
        self._settings = settings | {k: v for k, v in self._settings.items() if not settings[k]}

    def check_running(self) -> None:
        """Or its id might be another's by now."""
        if not self.interpreter.is_running():
            raise ProcessLookupError(f"process {self.interpreter.pid} has ended")

    def describe(self, profile: ProfileData) -> ProfileData:
        """Put what is true of that process in the place of what is true of this one."""
        settings = self._settings
        launchers = [os.path.join(prefix, "bin") for prefix in settings["prefix"]]
        folders = folders_of(self._here, settings["path"], settings["_stdlib_dir"] + launchers)
        title = " ".join([*settings["argv"][:1], f"(process {self.interpreter.pid})"])
        return with_untouched_sources(profile.replace(title=title, folders=folders), self._start)

    def stacks(self) -> tuple[list[Stack], Info]:
        """Where each thread is now."""
        self.check_running()
        threads = self.interpreter.threads()
        samples = _core.remote_stacks(self.interpreter.target, DUMP_CAPACITY)
        headings = {}
        for number, native_id, holds_gil in threads:
            name = track_name(number, self.thread_names.get(native_id))
            headings[native_id] = f"{name} (id {native_id}{', holds the GIL' * holds_gil})"
        profile = read(samples, headings, Info(interval=1.0), DUMP_CAPACITY, False)[0]
        profile = self.describe(profile)
        found = {track.name: _stacks_of(track) for track in profile.tracks}
        unplaced: list[list[tuple[Symbol, int]]]
        unplaced = [] if track_name(_core.OTHER_TRACKS, None) in found else [[]]
        found = dict.fromkeys(headings.values(), unplaced) | found
        return [Stack(name, each) for name in found for each in found[name]], profile.info


def _stacks_of(track: Track) -> list[list[tuple[Symbol, int]]]:
    """Only the track of the threads beyond the limit has more than one."""
    lines, stacks = track.lines, []
    assert lines is not None
    for leaf, count in enumerate(self_samples(lines)):
        frames, node = [], leaf
        while count and node:
            frames.append((track.functions.symbol[lines.function[node]], lines.line[node]))
            node = lines.parent[node]
        stacks += [frames[::-1]] * count
    return stacks
