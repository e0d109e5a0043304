"""``fastlsprof report`` and ``fastlsprof diff``: the commands that read saved profiles."""

import os
import sys
from collections.abc import Iterable
from typing import Any

from fastlsprof._cli.diff_output import DIFF_OUTPUT_OPTIONS, DiffOutput
from fastlsprof._cli.streams import StreamDelivery
from fastlsprof._formats.loading import read_files
from fastlsprof._model.data import ProfileData
from fastlsprof._model.tags import Tag, each_tag, spelled, tagged
from fastlsprof._reports.gate.rules import check, parse_rule
from fastlsprof._reports.names import clean
from fastlsprof._reports.text.changes import Comparison
from fastlsprof._run.options import OUTPUT_OPTIONS, SELECTION_OPTIONS, TO_LEAVE_OUT
from fastlsprof._run.parser import HELP, Option, Parser, given, grouped
from fastlsprof._run.plan import Output
from fastlsprof._run.trimming import Trimming

BINARY_FORMATS = ("pstats", "pprof")
NAMES_LISTED = 10
RULE_BROKEN = 3  # an exit status
REPORT = Parser(
    *OUTPUT_OPTIONS,
    *grouped(
        TO_LEAVE_OUT,
        Option("--thread=NAME", "keep the thread of that name"),
        Option("--tag=KEY=VALUE", "keep the samples with that tag; repeatable", list, yields=True),
    ),
    *grouped(
        "For tscprof dumps",
        Option("--symbols=PROGRAM", "the executable that names the functions"),
        Option("--tick-rate=HZ", "the ticks in a second", float),
    ),
    HELP,
    prog="fastlsprof report",
    usage="fastlsprof report [options] FILE ...",
    description="""\
Show or convert saved profiles. Several are added up.

Examples:
  fastlsprof report app.prof -s calls -n 10     the ten most called functions
  fastlsprof report app.prof -o app.html        a page
  fastlsprof report app.prof --format csv       the table, for a spreadsheet
  fastlsprof report a.prof b.prof -o all.prof   two profiles as one""",
    epilog="To profile a script that is named report, write ./report.",
)
DIFF = Parser(
    *grouped(
        "Rules",
        Option(
            "--fail-on=RULE",
            "exit with 3 if calls or time grew by more than the rule allows: "
            "MEASURE:+LIMIT[%][:PATTERN]; repeatable",
            list,
        ),
    ),
    *DIFF_OUTPUT_OPTIONS,
    *SELECTION_OPTIONS,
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


def main(command: str, arguments: list[str]) -> int:
    """Run a command, and return its exit status."""
    try:
        return {"report": _report, "diff": _diff}[command](arguments)
    except ValueError as error:
        message = str(error)
    except OSError as error:
        message = f"cannot read {error.filename!r}: {error.strerror}"
    except MemoryError:
        message = "out of memory"
    except KeyboardInterrupt:
        return 130
    raise SystemExit(f"fastlsprof: {clean(message)}")


def _report(arguments: list[str]) -> int:
    try:
        values, paths = REPORT.parse(arguments, mixed=True)
        if not paths:
            raise ValueError(
                "name a profile to read (to run a script named report, write ./report)"
            )
        output = Output(**given(values, OUTPUT_OPTIONS))
        tags = [_parse_tag(text) for text in values.get("tag", ())]
        if output.path is None and output.format in BINARY_FORMATS and os.isatty(1):
            advice = "add -o FILE, or redirect the output"
            raise ValueError(f"{output.format} is a binary format: {advice}")
    except ValueError as error:
        REPORT.error(str(error))

    delivery = StreamDelivery(output.path)
    delivery.warn(output.warning)
    paths = [path for word in paths for path in _expanded(word)]
    profile = _load(
        paths, delivery, symbols=values.get("symbols"), tick_rate=values.get("tick_rate")
    )
    if "thread" in values:
        profile = _thread_of(profile, values["thread"])
    if tags:
        profile = _with_tags(profile, tags)
    counted_lines = any(track.hits for track in profile.tracks)
    if (
        counted_lines
        and "lines" in values
        and not values.keys() & {"view", "no_source", "sort", "format"}
    ):
        output = Output(view="source", **given(values, OUTPUT_OPTIONS))  # as a run would show them
    with delivery.slow_work("Preparing the result"):
        profile = output.trim(profile, forgiving=False)
        content = output.produce(profile, sys.stdout)
    delivery.warn(output.notes_left_over(profile))
    return delivery.write(content)


def _diff(arguments: list[str]) -> int:
    try:
        values, paths = DIFF.parse(arguments, mixed=True)
        if len(paths) != 2:
            raise ValueError(
                "name two profiles to compare (to run a script named diff, write ./diff)"
            )
        rules = [parse_rule(text) for text in values.get("fail_on", ())]
        output = DiffOutput(**given(values, DIFF_OUTPUT_OPTIONS))
        trimming = Trimming(**given(values, SELECTION_OPTIONS))
    except ValueError as error:
        DIFF.error(str(error))

    delivery = StreamDelivery(output.path)
    old, new = (trimming.apply(_load([path], delivery)) for path in paths)
    verdicts = check(rules, Comparison(old, new)) if rules else []
    status = output.deliver(old, new, verdicts, delivery)
    return status or (RULE_BROKEN if any(verdict.breaches for verdict in verdicts) else 0)


def _expanded(word: str) -> list[str]:
    """The shells of Windows leave * and ? to the program. No file's name holds them there."""
    if os.name != "nt":
        return [word]
    from glob import glob

    return sorted(glob(word.replace("[", "[[]"))) or [word]


def _load(paths: list[str], delivery: StreamDelivery, **options: Any) -> ProfileData:
    with delivery.slow_work("Reading the profile") as progress:

        def reached(number: int) -> None:
            if paths[1:]:
                progress.doing = f"Reading and merging file {number:,} of {len(paths):,}"

        profile, warnings = read_files(paths, reached=reached, **options)
    for warning in warnings:
        delivery.warn(clean(warning))
    return profile


def _thread_of(profile: ProfileData, name: str) -> ProfileData:
    for thread in profile.each_track:
        if thread.name == name:
            return thread
    raise ValueError(f"no thread is named {name!r}; the profile has {_listed(profile.each_track)}")


def _parse_tag(text: str) -> Tag:
    key, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"option --tag: write KEY=VALUE, not {text!r}")
    return key, value


def _with_tags(profile: ProfileData, tags: list[Tag]) -> ProfileData:
    if (part := tagged(profile, tags)).tracks:
        return part
    parts, keys = each_tag(profile), dict(tags)
    if not parts:
        raise ValueError(
            "--tag finds no tags in this profile: only a Sampler records them,"
            " for the code that runs under fastlsprof.tag()"
        )
    others = _listed(parts[tag] for tag in sorted(parts, key=lambda tag: tag[0] not in keys))
    raise ValueError(f"nothing is tagged {spelled(tags)}; the tags are: {others}")


def _listed(parts: Iterable[ProfileData]) -> str:
    names = [repr(part.name) for part in parts]
    if len(names) > NAMES_LISTED:
        names[NAMES_LISTED:] = [f"and {len(names) - NAMES_LISTED:,} more"]
    return ", ".join(names) or "none"
