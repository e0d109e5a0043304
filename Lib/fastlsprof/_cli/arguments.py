"""The options of the command line."""

from __future__ import annotations

import fastlsprof
from fastlsprof._cli.imports import PrivateImports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from optparse import OptionParser

SORT_KEYS = (
    *("calls", "cumtime", "cumulative", "filename", "line", "module", "name"),
    *("ncalls", "nfl", "pcalls", "stdname", "time", "tottime"),
)


class Options:
    """What the user asked for. The class attributes are the defaults."""

    command: list[str]  # the script or module, then its arguments
    is_module: bool = False
    outfile: str | None = None
    sort: str = "cumulative"
    builtins: bool = True


def parse_arguments(arguments: Sequence[str]) -> Options:
    """Return the options, or exit: with status 2 for a mistake, 0 after --help or --version."""
    options = Options()
    with PrivateImports():
        parser = _make_parser()
        values, options.command = parser.parse_args(list(arguments))
        vars(options).update({k: v for k, v in vars(values).items() if v is not None})
        if not options.command:
            parser.error(f"name a {'module' if options.is_module else 'script'} to profile")
        if options.outfile == "":
            parser.error("option -o: the file name is empty")
    return options


def _make_parser() -> OptionParser:
    # Unlike argparse, optparse never looks at the arguments that follow the target.
    from optparse import OptionParser

    parser = OptionParser(
        prog="fastlsprof",
        usage="%prog [options] (script | -m module) [argument ...]",
        description="Run a Python program, and report where its time went.",
        version=f"%prog {fastlsprof.__version__}",
    )
    parser.disable_interspersed_args()
    parser.add_option(
        "-m", dest="is_module", action="store_true", help="the target is a module, as in python -m"
    )
    parser.add_option(
        "-o", "--outfile", metavar="FILE", help="write a pstats file instead of printing a report"
    )
    parser.add_option(
        "-s",
        "--sort",
        metavar="KEY",
        choices=SORT_KEYS,
        help=f"order of the report (default: {Options.sort}): {', '.join(SORT_KEYS)}",
    )
    parser.add_option(
        "--no-builtins",
        dest="builtins",
        action="store_false",
        help="count the time of built-in functions as their caller's own",
    )
    return parser
