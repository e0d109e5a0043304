"""The part of the pytest plugin that is loaded only for ``--fastlsprof``."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from fastlsprof._formats import trailer
from fastlsprof._model.data import ProfileData
from fastlsprof._model.merge import merge
from fastlsprof._os.threads import real_threads
from fastlsprof._run.delivery import Delivery
from fastlsprof._run.plan import plan, profile_of

SUMMARY = {"sort": "tottime", "limit": 20}  # By total time, pytest's own frames would lead.
WORKER_KEY = "fastlsprof"
ENABLE_SECONDS = 5


def _enable_in_background(enable: Callable[[], None]) -> None:
    """Enable from a passing thread, so that a test can still enable a Profile on its own.

    That thread runs no Python code, and so leaves nothing in the profile.
    """
    enabled = real_threads.allocate_lock()
    enabled.acquire()
    real_threads.start_new_thread(list, (map(operator.call, [enable, enabled.release]),))
    enabled.acquire(timeout=ENABLE_SECONDS)  # If enable() fails, the test runs all the same.


class _Summary(Delivery):
    """Keeps what it has to say for pytest's last lines."""

    text = ""

    def show(self, content: str | bytes) -> None:
        self.text += str(content)

    def complain(self, message: str) -> None:
        self.text += message + "\n"


class ProfiledRun:
    """Records the setup, call and teardown of each test. Under xdist, adds up the workers."""

    def __init__(self, config: pytest.Config, file: str | None) -> None:
        self._config = config
        self._from_workers: list[bytes] = []
        # This hook leaves sys.monitoring's profiler slot free for tests that use cProfile.
        recipe, self._output = plan(
            {"hook": "setprofile", "threads": "all"}, SUMMARY if file is None else {"path": file}
        )
        self._recorder = recipe.make()
        try:
            self._summary = _Summary(file and str(config.invocation_params.dir / file))
        except ValueError as error:
            raise pytest.UsageError(f"--fastlsprof: {error}") from None

    def _record(self, item: pytest.Item) -> Iterator[None]:
        if item.get_closest_marker("no_fastlsprof") is None:
            _enable_in_background(self._recorder.enable)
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
        profile = self._profile()
        if (to_controller := getattr(self._config, "workeroutput", None)) is not None:
            to_controller[WORKER_KEY] = trailer.append(b"", profile)
        elif not profile.tracks:
            self._summary.show("No test was profiled.\n")
        elif self._summary.deliver(profile, self._output) == 0:
            self._summary.warn(self._output.warning)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("fastlsprof")
        terminalreporter.write(self._summary.text)

    def _profile(self) -> ProfileData:
        if not self._from_workers:
            return profile_of(self._recorder).replace(title="pytest")
        return merge([trailer.decode(data) for data in self._from_workers])
