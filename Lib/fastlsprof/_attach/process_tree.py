"""Sampling a running process and, if asked, its descendants as they come and go."""

import os
from typing import Any, Self

from fastlsprof._analysis.merge import merge
from fastlsprof._model.data import ProfileData, literal
from fastlsprof._os.process import descendants
from fastlsprof._recorders.sampler import Sampler

from .interpreter import NotPythonError
from .sampler import RemoteSampler


class ProcessTree:
    """*keywords* are a Sampler's. Raises what that does for the first process."""

    def __init__(self, pid: int, subprocesses: bool, keywords: dict[str, Any]) -> None:
        self._pid, self._subprocesses, self._keywords = pid, subprocesses, keywords
        self._samplers = {pid: Sampler(pid=pid, **keywords)}
        self._finished: list[ProfileData] = []
        self._refused: dict[int, str] = {}

    def __enter__(self) -> Self:
        self._samplers[self._pid].enable()
        return self

    def __exit__(self, *exc_info: object) -> None:
        for sampler in self._samplers.values():
            _backend(sampler)._engine.stop()  # all at once, as the next takes a moment for each
        for pid in list(self._samplers):
            self._finish(pid)

    def __str__(self) -> str:
        others = len(self._samplers.keys() - {self._pid})
        return f"process {self._pid}" + (f" and {others} below it" if others else "")

    def is_running(self) -> bool:
        return any(map(self._is_running, self._samplers))

    def _is_running(self, pid: int) -> bool:
        return _backend(self._samplers[pid]).process.interpreter.is_running()

    def refresh(self) -> None:
        """Take in new processes and the names of new threads."""
        for pid, sampler in list(self._samplers.items()):
            if self._is_running(pid):
                _backend(sampler).note_thread_names()
            else:
                self._finish(pid)
        for pid in descendants(self._pid) if self._subprocesses else ():
            if pid not in self._samplers and pid != os.getpid():
                self._add(pid)

    def _add(self, pid: int) -> None:
        try:
            sampler = Sampler(pid=pid, **self._keywords)
            sampler.enable()
        except (ProcessLookupError, FileNotFoundError, NotPythonError):
            return
        except (OSError, ValueError) as error:
            self._refused[pid] = str(error)
        else:
            self._samplers[pid] = sampler
            self._refused.pop(pid, None)

    def _finish(self, pid: int) -> None:
        self._samplers[pid].disable()
        self._finished.append(self._read(pid))
        del self._samplers[pid]

    def _read(self, pid: int) -> ProfileData:
        profile = self._samplers[pid]._read()[0]
        return profile.in_process("", pid) if self._subprocesses else profile

    def profile(self) -> ProfileData:
        profile = merge([*map(self._read, self._samplers), *self._finished])
        if self._subprocesses:
            profile = profile.replace(title=f"process {self._pid} and its subprocesses")
        if reasons := list(self._refused.values()):
            text = f"Subprocesses that are left out: {{number}}. For one, {literal(reasons[0])}."
            return profile.noted("left-out", text, number=len(reasons))
        return profile


def _backend(sampler: Sampler) -> RemoteSampler:
    assert isinstance(sampler._backend, RemoteSampler)
    return sampler._backend
