"""The command line: a subcommand, or else a program to run."""

import os
import sys

from fastlsprof._cli.run import run_program
from fastlsprof._run.ending import hide_our_frames
from fastlsprof._run.target import TargetNotFoundError

# The module of each subcommand, whose main(name, arguments) returns the exit status.
_SUBCOMMANDS = {"report": "saved", "diff": "saved", "attach": "attach", "dump": "dump"}
_YIELD_TO_SCRIPTS = "attach", "dump"  # a script of that name runs, as it does with cProfile


def main(argv: list[str] | None = None) -> None:
    """Run the command line. The target takes over ``__main__``, ``sys.argv`` and ``sys.path``."""
    if not sys.flags.safe_path:
        del sys.path[:1]  # Python put it there for us; the target gets its own.
    arguments = sys.argv[1:] if argv is None else argv
    if arguments and _is_subcommand(arguments[0]):
        module = __import__(_SUBCOMMANDS[arguments[0]], globals(), level=1)
        if status := module.main(arguments[0], arguments[1:]):
            raise SystemExit(status)
        return
    try:
        run_program(arguments)
    except TargetNotFoundError as error:
        raise SystemExit(f"fastlsprof: {error}") from None
    except SystemExit:
        raise
    except BaseException as error:
        hide_our_frames(error)
        raise


def _is_subcommand(word: str) -> bool:
    if word in _YIELD_TO_SCRIPTS:
        return not (os.path.isfile(word) or os.path.isfile(os.path.join(word, "__main__.py")))
    return word in _SUBCOMMANDS
