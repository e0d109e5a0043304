"""The part of the pytest plugin that is loaded only for ``--fastlsprof``."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from fastlsprof._formats import trailer
from fastlsprof._integrations.pytest_gate.options import Options
from fastlsprof._model.data import ProfileData
from fastlsprof._model.merge import merge
from fastlsprof._os.threads import real_threads
from fastlsprof._run.delivery import Delivery
from fastlsprof._run.plan import plan, profile_of

SUMMARY = {"sort": "tottime", "limit": 20}  # By total time, pytest's own frames would lead.
WORKER_KEY = "fastlsprof"
ENABLE_SECONDS = 5
MOST_UNMERGED = 100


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

    def __init__(self, config: pytest.Config, file: str | None, options: Options) -> None:
        self._config = config
        self._from_workers: list[bytes] = []
        self._of_tests: list[ProfileData] = []
        recorder = dict(options.recorder)
        if options.exact:
            recorder.setdefault("threads", "all")
            if "lines" not in options.output:
                # This hook leaves sys.monitoring's profiler slot free for tests that use cProfile.
                recorder["hook"] = "setprofile"
        self._in_background = options.exact and recorder["threads"] == "all"
        has_own_view = "lines" in options.output or recorder.keys() & {"tree", "max_nodes"}
        output = {"path": file} if file else {} if has_own_view else SUMMARY
        try:
            recipe, self._output = plan(recorder, {**output, **options.output})
            self._recorder, self._has_tree = recipe.make(), "tree" in recipe.keywords
            self._summary = _Summary(file and str(config.invocation_params.dir / file))
        except ValueError as error:
            raise pytest.UsageError(f"--fastlsprof: {error}") from None

    def step_aside(self) -> None:
        """Let a test have a Profile of its own, until its call ends."""
        if not self._in_background:
            self._recorder.disable()

    def add(self, profile: ProfileData) -> None:
        """Take in the calls of a test that had its own Profile, which hid them from ours."""
        if not self._has_tree:
            profile = profile.replace(track._replace(tree=None) for track in profile.tracks)
        self._of_tests.append(profile)
        if len(self._of_tests) == MOST_UNMERGED:
            self._of_tests = [merge(self._of_tests)]

    def _record(self, item: pytest.Item) -> Iterator[None]:
        if item.get_closest_marker("no_fastlsprof") is None:
            if self._in_background:
                _enable_in_background(self._recorder.enable)
            else:
                self._recorder.enable()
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
        elif self._summary.deliver(self._output.trim(profile), self._output) == 0:
            self._summary.warn(self._output.warning)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("fastlsprof")
        terminalreporter.write(self._summary.text)

    def _profile(self) -> ProfileData:
        if not self._from_workers:
            profile = profile_of(self._recorder)
            profile = merge([profile, *self._of_tests]) if self._of_tests else profile
            return profile.replace(title="pytest")
        return merge([trailer.decode(data) for data in self._from_workers])
