"""The part of the pytest plugin that is loaded only for ``--fastlsprof``."""

import operator
import sys
import tempfile
from _thread import allocate_lock, start_new_thread
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from fastlsprof._files import check_writable, write_atomically
from fastlsprof._formats import encode, load
from fastlsprof._profile import Profile
from fastlsprof._recording import Recording
from fastlsprof._run.options import plan_run, titled

SUMMARY = {"sort": "tottime", "limit": 20}  # By total time, pytest's own frames would lead.
WORKER_KEY = "fastlsprof"
ENABLE_SECONDS = 5


def _enable_in_background(recorder: Profile) -> None:
    """Enable from a passing thread, so that a test can still enable a Profile on its own.

    That thread runs no Python code, and so leaves nothing in the profile.
    """
    enabled = allocate_lock()
    enabled.acquire()
    start_new_thread(list, (map(operator.call, [recorder.enable, enabled.release]),))
    enabled.acquire(timeout=ENABLE_SECONDS)  # If enable() fails, the test runs all the same.


class ProfiledRun:
    """Records the setup, call and teardown of each test. Under xdist, adds up the workers."""

    def __init__(self, config: pytest.Config, file: str | None) -> None:
        self._config = config
        self._path = None if file is None else config.invocation_params.dir / file
        self._from_workers: list[bytes] = []
        self._summary = ""
        # This hook leaves sys.monitoring's profiler slot free for tests that use cProfile.
        self._recorder, self._output = plan_run(
            {"hook": "setprofile", "threads": "all"}, SUMMARY if file is None else {"path": file}
        )
        if self._path is not None:
            try:
                check_writable(self._path)
            except OSError as error:
                raise pytest.UsageError(f"--fastlsprof: {self._describe(error)}") from None

    def _record(self, item: pytest.Item) -> Iterator[None]:
        if item.get_closest_marker("no_fastlsprof") is None:
            _enable_in_background(self._recorder)
        yield
        self._recorder.disable()

    pytest_runtest_setup = pytest_runtest_call = pytest_runtest_teardown = pytest.hookimpl(
        hookwrapper=True, trylast=True
    )(_record)

    def _collect(self, node: Any) -> None:
        if data := getattr(node, "workeroutput", {}).pop(WORKER_KEY, None):  # none after a crash
            self._from_workers.append(data)

    pytest_testnodedown = pytest.hookimpl(optionalhook=True)(_collect)

    def pytest_sessionfinish(self) -> None:
        self._recorder.disable()
        recording = self._recording()
        if (to_controller := getattr(self._config, "workeroutput", None)) is not None:
            to_controller[WORKER_KEY] = encode(recording, "pstats")
        elif not recording.functions:
            self._summary = "No test was profiled.\n"
        elif self._path is None:
            self._summary = self._output.render(recording, sys.stdout)
        else:
            try:
                write_atomically(self._path, self._output.encode(recording))
            except OSError as error:
                self._summary = f"{self._describe(error)}\n"
            else:
                self._summary = f"Profile written to {str(self._path)!r}.\n"
                if self._output.warning:
                    self._summary += f"warning: {self._output.warning}\n"

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("fastlsprof")
        terminalreporter.write(self._summary)

    def _recording(self) -> Recording:
        if not self._from_workers:
            return titled(self._recorder.recording(), "pytest")
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, str(index)) for index in range(len(self._from_workers))]
            for path, data in zip(paths, self._from_workers, strict=True):
                path.write_bytes(data)
            return load(*paths)

    def _describe(self, error: OSError) -> str:
        return f"cannot write {str(self._path)!r}: {error.strerror}"
