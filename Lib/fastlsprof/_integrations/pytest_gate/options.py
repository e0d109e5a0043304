"""--fastlsprof-options, and the recorder that it gives each test."""

import shlex
from typing import Any

from fastlsprof._run.options import RECORDER_OPTIONS, SELECTION_OPTIONS
from fastlsprof._run.parser import Option, Parser, given
from fastlsprof._run.plan import Recipe, plan

_OF_THE_OUTPUT = *SELECTION_OPTIONS, Option("--lines", "")
_PARSER = Parser(*RECORDER_OPTIONS, *_OF_THE_OUTPUT)
_CHANGE_COUNTS = "mine", "only", "lines", "no_builtins", "threads"


class Options:
    """Raises ValueError for options that no recorder takes."""

    def __init__(self, text: str) -> None:
        values, others = _PARSER.parse(shlex.split(text))
        if others:
            raise ValueError(f"{others[0]!r} is not an option")
        self.recorder, self.output = given(values, RECORDER_OPTIONS), given(values, _OF_THE_OUTPUT)
        self.exact = not values.keys() & {"sample", "scopes"}
        self._values = values if self.exact else {}
        self._plan(self.recorder, self.output).make()

    def for_a_test(self) -> Recipe:
        """Only the tree tells a test's calls from pytest's, and from those of a collection."""
        recorder, output = (self.recorder, self.output) if self.exact else ({}, {})
        return self._plan({"threads": "current", **recorder, "tree": True, "gc": True}, output)

    def what_counts(self) -> str:
        """Those that two profiles must share, for their counts to be compared."""
        words = []
        for key in _CHANGE_COUNTS:
            flag, value = f"--{key.replace('_', '-')}", self._values.get(key, ())
            if value is True:
                words.append(flag)
            elif value != "current":
                words += [f"{flag}={v}" for v in ([value] if type(value) is str else sorted(value))]
        return " ".join(words)

    @staticmethod
    def _plan(recorder: dict[str, Any], output: dict[str, Any]) -> Recipe:
        return plan(recorder, {**output, "path": "test.prof"})[0]
