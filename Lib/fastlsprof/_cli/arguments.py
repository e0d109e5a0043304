"""The arguments of the command that runs a program."""

from __future__ import annotations

import os

from fastlsprof._run.hints import about_unknown_option
from fastlsprof._run.options import (
    OUTPUT_OPTIONS,
    RECORDER_OPTIONS,
    add_options,
    check_choice,
    given,
    plan_recipe,
)
from fastlsprof._run.recipe import Recipe
from fastlsprof._version import __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from optparse import OptionParser, Values
    from typing import NoReturn

    from fastlsprof._run.options import Output

SORT_KEYS = (
    *("calls", "cumtime", "cumulative", "filename", "line", "module", "name"),
    *("ncalls", "nfl", "pcalls", "stdname", "time", "tottime"),
)

USAGE = """%prog [options] (script | -m module) [argument ...]
       %prog report [options] FILE ...
       %prog diff [options] OLD NEW"""


class Run:
    """What the user asked for. Raises ValueError if it makes no sense."""

    output: Output | None  # None for cProfile's table, in the order of `table_sort`

    def __init__(self, values: Values, command: list[str]) -> None:
        self.command = command  # the script or module, then its arguments
        self.is_module = bool(values.is_module)
        self.subprocesses = bool(values.subprocesses)
        if not command:
            raise ValueError(f"name a {'module' if self.is_module else 'script'} to profile")
        recorder, output = given(values, RECORDER_OPTIONS), given(values, OUTPUT_OPTIONS)
        if "path" in output and not self.is_module and _is_same_file(output["path"], command[0]):
            raise ValueError(f"the profile would overwrite the script {command[0]!r}")
        fits_table = recorder.keys() <= {"builtins"} and output.keys() <= {"sort"}
        wants_table = fits_table and not self.subprocesses
        if wants_table or "path" in output:  # cProfile takes -s beside -o, and ignores it
            self.table_sort: str = output.pop("sort", "cumulative")
            check_choice("-s", self.table_sort, SORT_KEYS)
        if wants_table:
            self.recipe, self.output = Recipe("Profile", recorder), None
        else:
            self.recipe, self.output = plan_recipe(recorder, output)
        self.recorder = self.recipe.make()


def _is_same_file(one: str, other: str) -> bool:
    # Not a terminal, which /dev/stdout and /dev/stdin may share.
    return os.path.isfile(one) and os.path.isfile(other) and os.path.samefile(one, other)


def parse_arguments(arguments: Sequence[str]) -> Run:
    """Return the run, or exit: with status 2 for a mistake, 0 after --help or --version."""
    parser = _make_parser(arguments)
    try:
        return Run(*parser.parse_args(list(arguments)))
    except ValueError as error:
        parser.error(str(error))


def _make_parser(arguments: Sequence[str]) -> OptionParser:
    # Unlike argparse, optparse never looks at the arguments that follow the target.
    from optparse import OptionParser

    class Parser(OptionParser):
        def error(self, msg: str) -> NoReturn:
            option = msg.partition("no such option: ")[2]
            hint = option and about_unknown_option(option, arguments)
            super().error(f"{msg} ({hint})" if hint else msg)

    parser = Parser(
        prog="fastlsprof",
        usage=USAGE,
        description="Run a Python program, and report where its time went. "
        "Options go before the script or module; what follows it is the program's.",
        epilog="With only -m, -s and --no-builtins, the report is cProfile's table. "
        "A view or format that needs the call tree turns it on.",
        version=f"%prog {__version__}",
    )
    parser.disable_interspersed_args()
    parser.add_option(
        "-m", dest="is_module", action="store_true", help="the target is a module, as in python -m"
    )
    add_options(parser, OUTPUT_OPTIONS)
    add_options(parser, RECORDER_OPTIONS)
    parser.add_option(
        "--subprocesses", action="store_true", help="also record the program's Python children"
    )
    return parser
