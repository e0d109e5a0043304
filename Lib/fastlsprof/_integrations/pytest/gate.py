"""The hooks that record a single test, check it against its limits and baseline, and save it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pytest

from fastlsprof._model.data import ProfileData
from fastlsprof._model.tables import TRUNCATED
from fastlsprof._run.run import AnyRecorder, profile_of

from .baselines import Baselines, Summary
from .limits import breaches, limits_of
from .options import Options
from .own_calls import own_calls
from .second_run import copy_parameters, run_again, without_one_off_work

_UNCOUNTED = (
    "fastlsprof: cannot count this test's calls: {}."
    " To profile tests that have limits or baselines, write pytest --fastlsprof"
)


class Gate:
    """Files are read before a test's fixtures and written after them, since those may mock them."""

    def __init__(self, config: pytest.Config, options: Options) -> None:
        self._config, self._options = config, options
        self._session = options.exact and config.pluginmanager.get_plugin("fastlsprof-session")
        try:
            self._baselines = Baselines(config, options)
        except ValueError as error:
            raise pytest.UsageError(str(error)) from None
        self._summary = Summary(self._baselines)
        self._recorder: AnyRecorder | None = None
        self._obstacle = ""  # why the test that has just run could not be recorded
        self._to_save: ProfileData | None = None
        self._old: ProfileData | ValueError | None = None
        self._facts: dict[str, Any] = {}
        self._parameters: dict[str, Any] = {}  # for a second run
        self._is_repeating = self._is_in_order = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if self._is_repeating:
            return
        try:
            self._old = old = self._baselines.load(item)
            self._is_in_order = old is not None and self._baselines.follow_order(item, old)
            self._parameters = copy_parameters(item) if old and not self._is_in_order else {}
        except ValueError as error:
            self._old = error

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Iterator[None]:
        wanted = self._baselines.in_use or item.get_closest_marker("fastlsprof")
        if not wanted or item.get_closest_marker("no_fastlsprof"):
            yield
            return
        if self._session:
            self._session.step_aside()
        recorder = self._options.recorder_for_a_test()
        try:
            recorder.enable()
        except ValueError as error:
            self._obstacle = str(error)
            yield
        else:
            yield
            recorder.disable()
            self._recorder = recorder

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        """This runs once unittest's outcome is known, and before xfail looks at it."""
        if self._is_repeating:
            return
        recorded = self._take_profile()
        if recorded and self._session:
            self._session.add(recorded)
        obstacle, self._obstacle = self._obstacle, ""
        lines = [_UNCOUNTED.format(obstacle)] if obstacle else []
        try:
            if recorded is not None and call.excinfo is None:
                lines.extend(self._check(item, recorded))
            elif call.when == "teardown" and (profile := self._to_save) is not None:
                self._to_save = None
                self._facts = self._baselines.save(item, profile)
        except ValueError as error:
            lines.append(f"fastlsprof: {error}")
        if lines and call.excinfo is None:
            with pytest.raises(pytest.fail.Exception) as failure:  # pytest 6 hides ExceptionInfo
                pytest.fail("\n".join(lines), pytrace=False)
            call.excinfo = failure

    def _take_profile(self) -> ProfileData | None:
        recorder, self._recorder = self._recorder, None
        return None if recorder is None else profile_of(recorder)

    def _own_calls(self, item: pytest.Item, recorded: ProfileData) -> ProfileData:
        if any(track.tree and TRUNCATED in track.tree.function for track in recorded.tracks):
            raise ValueError(
                "the test outgrew its call tree, so its calls cannot be counted:"
                " raise --max-nodes in --fastlsprof-options, or mark it no_fastlsprof"
            )
        return own_calls(recorded, has_filter=self._options.has_filter).replace(title=item.nodeid)

    def _check(self, item: pytest.Item, recorded: ProfileData) -> Iterator[str]:
        self._to_save = profile = self._own_calls(item, recorded)
        if mark := item.get_closest_marker("fastlsprof"):
            yield from breaches(limits_of(mark), profile)
        if isinstance(self._old, ValueError):
            raise self._old
        lines, facts = self._baselines.compare(self._old, profile)
        if lines and self._old is not None and not self._is_in_order:
            if (second := self._second_run(item)) is not None:
                profile = without_one_off_work(profile, second, self._old)
                lines, facts = self._baselines.compare(self._old, profile)
            facts["repeated"] = True
        self._facts = facts
        yield from lines

    def _second_run(self, item: pytest.Item) -> ProfileData | None:
        """None if the test cannot be repeated, and so the first run stands."""
        self._is_repeating = True
        try:
            has_passed = run_again(item, self._parameters)
        finally:
            self._is_repeating, self._obstacle = False, ""
        recorded = self._take_profile()
        if recorded is None or not has_passed:
            return None
        profile = self._own_calls(item, recorded)
        return profile if profile.tracks else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """The report takes the facts along from a worker of xdist to its controller."""
        facts, self._facts = vars(report).setdefault("fastlsprof", self._facts), {}
        self._summary.add(report.nodeid, facts)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._has_whole_run() and self._summary.errors() and not session.exitstatus:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._baselines.in_use and self._has_whole_run():
            terminalreporter.section("fastlsprof baselines")
            for line in self._summary.lines(verbose=self._config.getoption("verbose") > 0):
                terminalreporter.line(line)
            for error in self._summary.errors():
                terminalreporter.line(f"error: {error}", red=True, bold=True)

    def _has_whole_run(self) -> bool:
        return not (hasattr(self._config, "workerinput") or self._config.getoption("collectonly"))
