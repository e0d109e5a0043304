"""The command line: read the options, record the target, deliver the result, end as it would."""

from __future__ import annotations

import sys

from fastlsprof import Profile
from fastlsprof._cli.arguments import Options, parse_arguments
from fastlsprof._cli.delivery import Delivery
from fastlsprof._cli.ending import TerminationGuard, hide_our_frames, is_success
from fastlsprof._cli.imports import PrivateImports
from fastlsprof._cli.target import TargetNotFoundError, load_target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command line. The target takes over ``__main__``, ``sys.argv`` and ``sys.path``."""
    if not sys.flags.safe_path:
        del sys.path[:1]  # Python put it there for us; the target gets its own.
    try:
        _profile(parse_arguments(sys.argv[1:] if argv is None else argv))
    except TargetNotFoundError as error:
        raise SystemExit(f"fastlsprof: {error}") from None
    except SystemExit:
        raise
    except BaseException as error:
        hide_our_frames(error)
        raise


def _make_recorder(options: Options) -> Profile:
    return Profile(builtins=options.builtins)


def _profile(options: Options) -> None:
    with PrivateImports():
        recorder = _make_recorder(options)
    delivery = Delivery(recorder, options)
    target = load_target(options.command, is_module=options.is_module)
    with TerminationGuard(recorder.disable, delivery.deliver) as guard:
        error = target.run(recorder)
        status = guard.deliver()
    if status and is_success(error):
        raise SystemExit(status)
    if error is not None:
        raise error
