"""The command line: read the options, record the target, deliver the result, end as it would."""

from __future__ import annotations

import os
import sys

from fastlsprof._cli.arguments import parse_arguments
from fastlsprof._cli.delivery import Delivery
from fastlsprof._run.ending import TerminationGuard, hide_our_frames, is_success
from fastlsprof._run.imports import PrivateImports
from fastlsprof._run.target import TargetNotFoundError, load_target, run_target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from fastlsprof._cli.arguments import Run
    from fastlsprof._run.processes.family import Family
    from fastlsprof._run.target import Target


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command line. The target takes over ``__main__``, ``sys.argv`` and ``sys.path``."""
    if not sys.flags.safe_path:
        del sys.path[:1]  # Python put it there for us; the target gets its own.
    arguments = sys.argv[1:] if argv is None else argv
    if arguments and arguments[0] in ("report", "diff"):
        from fastlsprof._cli import saved

        if status := saved.main(arguments[0], arguments[1:]):
            raise SystemExit(status)
        return
    try:
        _profile(arguments)
    except TargetNotFoundError as error:
        raise SystemExit(f"fastlsprof: {error}") from None
    except SystemExit:
        raise
    except BaseException as error:
        hide_our_frames(error)
        raise


def _profile(arguments: Sequence[str]) -> None:
    with PrivateImports() as imports:
        run = parse_arguments(arguments)
        delivery = Delivery(run, imports)
        if run.subprocesses:
            from fastlsprof._run.processes.family import Family

            family = Family(run.recipe, run.recorder, imports)
    target = load_target(run.command, is_module=run.is_module)
    if run.subprocesses:
        _run_with_children(target, run, delivery, family)
    else:
        _run_alone(target, run, delivery)


def _run_alone(target: Target, run: Run, delivery: Delivery) -> None:
    with TerminationGuard(run.recorder.disable, delivery.deliver) as guard:
        error = run_target(run.recorder, target)
        status = guard.deliver()
    if status and is_success(error):
        raise SystemExit(status)
    if error is not None:
        raise error


def _run_with_children(target: Target, run: Run, delivery: Delivery, family: Family) -> None:
    """The delivery waits for the end of the process, as the program's children may."""
    found, succeeded, status = True, False, 0

    def deliver() -> int:
        nonlocal status
        status = delivery.deliver(family.recording) if found else 0
        return status

    def fail_if_undelivered() -> None:
        if status and succeeded:
            os._exit(status)  # Nothing else can change the status this late.

    family.follow(deliver, afterwards=fail_if_undelivered)
    try:
        error = run_target(run.recorder, target)
    except TargetNotFoundError:
        found = False
        raise
    succeeded = is_success(error)
    if error is not None:
        raise error
