"""The forms in which ``fastlsprof diff`` gives its result."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from fastlsprof._model.data import ProfileData
from fastlsprof._os.terminal import encodable, terminal_style
from fastlsprof._reports.gate.explanation import explain_all
from fastlsprof._reports.gate.rules import Verdict
from fastlsprof._reports.measures import NO_LINES
from fastlsprof._reports.text import render_diff
from fastlsprof._reports.text.changes import Comparison
from fastlsprof._run.delivery import Delivery
from fastlsprof._run.options import LIMIT, TO_SHOW, TO_WRITE
from fastlsprof._run.parser import Option, grouped
from fastlsprof._run.plan import resolve_limit

# For each format but text, a module that has render(comparison, verdicts, limit) -> str.
_WRITERS = {
    "markdown": "fastlsprof._reports.gate.as_markdown",
    "json": "fastlsprof._reports.gate.as_json",
    "html": "fastlsprof._reports.html.diff",
}
_SUFFIXES = {".txt": "text", ".md": "markdown", ".json": "json", ".html": "html", ".htm": "html"}

# Each key is a keyword of DiffOutput.
DIFF_OUTPUT_OPTIONS = (
    *grouped(TO_SHOW, Option("--lines", "lines instead of functions", yields=True), LIMIT),
    *grouped(
        TO_WRITE,
        Option("-o --outfile=FILE", "write a file: .html, .md, .json or .txt", key="path"),
        Option(
            "--format=FORMAT",
            "text, markdown, json or html, whatever the suffix",
            ("text", *_WRITERS),
        ),
    ),
)


class DiffOutput:
    """Raises ValueError for options that conflict."""

    def __init__(
        self,
        *,
        path: str | None = None,
        format: str | None = None,
        limit: int | None = None,
        lines: bool = False,
    ) -> None:
        if path == "":
            raise ValueError("option -o: the file name is empty")
        if format is None:
            format = "text" if path is None else _SUFFIXES.get(os.path.splitext(path)[1].lower())
        if format is None:  # With its own argument forgotten, -o would overwrite a profile.
            suffixes = ", ".join(_SUFFIXES)
            raise ValueError(f"option -o: {path!r} must end in one of {suffixes}, or give --format")
        if format == "json" and limit is not None:
            raise ValueError("-n cannot go with JSON, which lists every function")
        self.path, self._format, self._lines = path, format, lines
        self._limit = resolve_limit(limit)

    def deliver(
        self, old: ProfileData, new: ProfileData, verdicts: Sequence[Verdict], delivery: Delivery
    ) -> int:
        if self._lines:
            if old.by_line is None or new.by_line is None:
                raise ValueError(NO_LINES.replace("this", "the new" if old.by_line else "the old"))
            old, new = old.by_line, new.by_line
        printed = self.path is None and self._format == "text"
        if self._format == "text":
            width, color = terminal_style(sys.stdout) if printed else (None, False)
            text = "".join(f"{line}\n" for line in [*explain_all(verdicts), ""] if verdicts)
            text += render_diff(old, new, limit=self._limit, width=width, color=color)
        else:
            writer = import_module(_WRITERS[self._format])
            text = writer.render(Comparison(old, new), verdicts, self._limit)
        if printed:
            return delivery.write(encodable(text, sys.stdout))
        if broken := [verdict for verdict in verdicts if verdict.breaches]:
            delivery.complain("\n".join(explain_all(broken)))  # so that a job's log says why
        return delivery.write(text.encode())
