"""Profiles of a program that goes on running: --every and --dump-on."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
from collections.abc import Callable
from typing import TYPE_CHECKING

from fastlsprof._core import flag_signal, take_signal_flag
from fastlsprof._run.continuous import Continuous
from fastlsprof._run.parser import check_choice
from fastlsprof._run.pattern import Pattern
from fastlsprof._run.repeater import Repeater

if TYPE_CHECKING:
    from fastlsprof._recording import Recording
    from fastlsprof._run import Recorder
    from fastlsprof._run.plan import Output

# The others end the run, come from faults, or are the profiler's own.
SPARE_SIGNALS = "SIGUSR1", "SIGUSR2", "SIGHUP", "SIGQUIT", "SIGBREAK"
POLL_SECONDS = 0.1


def rotation(recorder: Recorder, every: float, output: Output, title: str) -> Continuous:
    """Raises ValueError for a bad period or pattern."""
    assert output.path is not None
    pattern = Pattern(output.path)

    def save(period: Recording) -> None:
        content = output.produce(output.trim(period._data).replace(title=title), None)
        assert isinstance(content, bytes)
        pattern.write(period._data.info.started, content)

    return Continuous(recorder, every, save)


def signal_named(text: str) -> int:
    name = "SIG" + text.upper().removeprefix("SIG")
    check_choice("--dump-on", name, [each for each in SPARE_SIGNALS if hasattr(_signal, each)])
    return int(getattr(_signal, name))


def on_signal(number: int, job: Callable[[], None]) -> Repeater:
    def poll() -> None:
        if take_signal_flag():
            job()

    flag_signal(number)
    return Repeater(POLL_SECONDS, poll)
