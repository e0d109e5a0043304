"""``fastlsprof report`` and ``fastlsprof diff``: the commands that read saved profiles."""

import os
import sys
import warnings
from collections.abc import Sequence
from optparse import OptionParser
from typing import Any

from fastlsprof._formats import load
from fastlsprof._names import clean
from fastlsprof._recording import Recording
from fastlsprof._run.options import OUTPUT_OPTIONS, Output, add_options, given, resolve_limit
from fastlsprof._run.streams import Destination
from fastlsprof._views import encodable, render_diff, terminal_style

BINARY_FORMATS = ("pstats", "pprof")
THREADS_LISTED = 10


def main(command: str, arguments: Sequence[str]) -> int:
    """Run a command, and return its exit status."""
    try:
        return {"report": _report, "diff": _diff}[command](list(arguments))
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
    parser = OptionParser(
        prog="fastlsprof report",
        usage="%prog [options] FILE ...",
        description="Show or convert saved profiles. Several are added up.",
        epilog="To profile a script that is named report, write ./report.",
    )
    add_options(parser, OUTPUT_OPTIONS)
    parser.add_option("--thread", metavar="NAME", help="only the thread of that name")
    parser.add_option(
        "--symbols",
        metavar="EXECUTABLE",
        help="for tscprof dumps: the program that names functions",
    )
    parser.add_option(
        "--tick-rate", type="float", metavar="HZ", help="for tscprof dumps: the ticks in a second"
    )
    values, paths = parser.parse_args(arguments)
    if not paths:
        parser.error("name a profile to read (to run a script named report, write ./report)")
    try:
        output = Output(**given(values, OUTPUT_OPTIONS))
    except ValueError as error:
        parser.error(str(error))
    if output.path is None and output.format in BINARY_FORMATS and os.isatty(1):
        parser.error(f"{output.format} is a binary format: add -o FILE, or redirect the output")

    destination = Destination(output.path, sys.stdout, sys.stderr)
    if output.warning:
        destination.complain(f"warning: {output.warning}")
    recording = _load(paths, destination, symbols=values.symbols, tick_rate=values.tick_rate)
    if values.thread is not None:
        recording = _thread_of(recording, values.thread)
    if output.format is None:
        return destination.write(output.render(recording, sys.stdout))
    return destination.write(output.encode(recording))


def _diff(arguments: list[str]) -> int:
    parser = OptionParser(
        prog="fastlsprof diff",
        usage="%prog [options] OLD NEW",
        description="Show what changed between two saved profiles, largest changes first.",
        epilog="To profile a script that is named diff, write ./diff.",
    )
    parser.add_option("-n", "--limit", **OUTPUT_OPTIONS["-n --limit"])
    values, paths = parser.parse_args(arguments)
    if len(paths) != 2:
        parser.error("name two profiles to compare (to run a script named diff, write ./diff)")
    try:
        limit = resolve_limit(values.limit)
    except ValueError as error:
        parser.error(str(error))

    destination = Destination(None, sys.stdout, sys.stderr)
    old, new = (_load([path], destination) for path in paths)
    width, color = terminal_style(sys.stdout)
    text = render_diff(old, new, limit=limit, width=width, color=color)
    return destination.write(encodable(text, sys.stdout))


def _load(paths: Sequence[str], destination: Destination, **options: Any) -> Recording:
    with warnings.catch_warnings(record=True, action="always") as caught:
        recording = load(*paths, **options)
    for warning in caught:
        destination.complain(f"warning: {clean(str(warning.message))}")
    return recording


def _thread_of(recording: Recording, name: str) -> Recording:
    for thread in recording.threads:
        if thread.name == name:
            return thread
    names = [repr(thread.name) for thread in recording.threads]
    if len(names) > THREADS_LISTED:
        names[THREADS_LISTED:] = [f"and {len(names) - THREADS_LISTED:,} more"]
    raise ValueError(f"no thread is named {name!r}; the profile has {', '.join(names) or 'none'}")
