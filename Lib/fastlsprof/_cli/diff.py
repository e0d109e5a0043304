"""``fastlsprof diff``: comparing two saved profiles, and checking rules on their growth."""

import os
from typing import Any

from fastlsprof._analysis import trim as trimming
from fastlsprof._analysis.compare import Comparison
from fastlsprof._analysis.filter import MINE
from fastlsprof._analysis.rules import check, parse_rule
from fastlsprof._model.data import ProfileData
from fastlsprof._model.lines import by_line
from fastlsprof._os.modules import load
from fastlsprof._os.terminal import Style, encodable, terminal_style
from fastlsprof._output import OUTPUTS
from fastlsprof._output.diff import text
from fastlsprof._output.diff.explanation import explain_all
from fastlsprof._output.wording import NO_LINES
from fastlsprof._run.config import resolve_limit
from fastlsprof._run.options import FILTER_OPTIONS, LIMIT, TO_SHOW, TO_WRITE
from fastlsprof._run.parser import HELP, Option, Parser, grouped

from .console import StreamConsole
from .errors import errors_in_one_line
from .report import read

RULE_BROKEN = 3  # an exit status
FORMATS = ("text", *(name for name, output in OUTPUTS.items() if output.diff))
SUFFIXES = {".txt": "text"} | {end: name for name in FORMATS[1:] for end in OUTPUTS[name].suffixes}
PARSER = Parser(
    *grouped(
        "Rules",
        Option(
            "--fail-on=RULE",
            "exit with 3 if calls or time grew by more than the rule allows: "
            "MEASURE:+LIMIT[%][:PATTERN]; repeatable",
            list,
        ),
    ),
    *grouped(TO_SHOW, Option("--lines", "lines instead of functions"), LIMIT),
    *grouped(
        TO_WRITE,
        Option("-o --outfile=FILE", "write a file: .html, .md, .json or .txt"),
        Option("--format=FORMAT", "text, markdown, json or html, whatever the suffix", FORMATS),
    ),
    *FILTER_OPTIONS,
    HELP,
    prog="fastlsprof diff",
    usage="fastlsprof diff [options] OLD NEW",
    description="""\
Show what changed between two saved profiles, largest changes first.

Examples:
  fastlsprof diff a.prof b.prof -o diff.html           a page
  fastlsprof diff a.prof b.prof --fail-on calls:+2%    at most 2% more calls
  fastlsprof diff a.prof b.prof --fail-on time:+0.5    at most 0.5 s more
  fastlsprof diff a.prof b.prof --fail-on 'calls:+0:*.execute'
                                                       no more calls of these""",
    epilog="""\
The page's flame graph, --mine and --only need profiles recorded with --tree.
To profile a script that is named diff, write ./diff.""",
)


@errors_in_one_line()
def main(arguments: list[str]) -> int:
    """Return the exit status."""
    try:
        values, paths = PARSER.parse(arguments, mixed=True)
        if len(paths) != 2:
            raise ValueError(
                "name two profiles to compare (to run a script named diff, write ./diff)"
            )
        rules = [parse_rule(rule) for rule in values.get("fail_on", ())]
        format, limit = _format(values), resolve_limit(values.get("limit"))
        trimming.check(terms := [MINE] * ("mine" in values) + values.get("only", []))
    except ValueError as error:
        PARSER.error(str(error))

    console = StreamConsole(values.get("outfile"))
    old, new = (trimming.trim(read([path], console), terms) for path in paths)
    comparison = Comparison(old, new)
    outcomes = check(rules, comparison)
    if "lines" in values:
        comparison = Comparison(_as_lines(old, "the old"), _as_lines(new, "the new"))
    broken = [outcome for outcome in outcomes if outcome.breaches]
    if format == "text" and "outfile" not in values:
        report = text.render(comparison, outcomes, limit, Style(*terminal_style(console.stream)))
        status = console.show(encodable(report, console.stream))
    else:
        if broken:
            console.complain("\n".join(explain_all(broken)))  # so that a job's log says why
        writer = text if format == "text" else load(OUTPUTS[format].diff)
        status = console.save(writer.render(comparison, outcomes, limit).encode())
    return status or (RULE_BROKEN if broken else 0)


def _format(values: dict[str, Any]) -> str:
    path = values.get("outfile", "-.txt")
    if not path:
        raise ValueError("option -o: the file name is empty")
    format: str | None = values.get("format", SUFFIXES.get(os.path.splitext(path)[1].lower()))
    if format is None:  # With its own argument forgotten, -o would overwrite a profile.
        suffixes = ", ".join(SUFFIXES)
        raise ValueError(f"option -o: {path!r} must end in one of {suffixes}, or give --format")
    if format == "json" and "limit" in values:
        raise ValueError("-n cannot go with JSON, which lists every function")
    return format


def _as_lines(profile: ProfileData, which: str) -> ProfileData:
    if (lines := by_line(profile)) is None:
        raise ValueError(NO_LINES.replace("this", which))
    return lines
