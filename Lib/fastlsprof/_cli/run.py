"""The command that runs a program: record it, deliver the result, and end as it would."""

from __future__ import annotations

import marshal
import os
import sys

from fastlsprof._cli.streams import StreamDelivery
from fastlsprof._recorders.profile import Profile
from fastlsprof._run.delivery import warning_about
from fastlsprof._run.ending import BEFORE_EXEC, ORDERLY, TerminationGuard, is_success
from fastlsprof._run.hints import Workers, about_unknown_option
from fastlsprof._run.imports import PrivateImports
from fastlsprof._run.options import OUTPUT_OPTIONS, RECORDER_OPTIONS
from fastlsprof._run.parser import HELP, VERSION, Option, Parser, check_choice, given, grouped
from fastlsprof._run.plan import NEEDED_TO_SORT, Recipe, asks_for_data, plan, profile_of
from fastlsprof._run.target import launch, load_target, run_target
from fastlsprof._version import __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fastlsprof._run import Recorder
    from fastlsprof._run.continuous import Continuous
    from fastlsprof._run.plan import Output
    from fastlsprof._run.processes.family import Family
    from fastlsprof._run.repeater import Repeater
    from fastlsprof._run.target import Target


def _is_module(text: str) -> bool:
    if not text:
        return False
    from fastlsprof._cli.dash_m import is_module

    return is_module(text)


PARSER = Parser(
    *grouped(
        "What to run",
        Option("-m", "a module, as in python -m", key="module", ends=_is_module),
        Option("-c", "Python code, as in python -c", key="code", ends=lambda _: True),
    ),
    *OUTPUT_OPTIONS,
    *RECORDER_OPTIONS,
    *grouped(
        "Processes and long runs",
        Option("--subprocesses", "also record the program's Python children"),
        Option(
            "--every=SECONDS",
            "write a file each period, as in -o 'p-{pid}-{time}.prof'",
            float,
            yields=True,
        ),
        Option(
            "--dump-on=SIGNAL", "write the profile so far at a signal, such as SIGUSR2", yields=True
        ),
    ),
    HELP,
    VERSION,
    prog="fastlsprof",
    usage="""\
fastlsprof [options] (script | command | -m module | -c code) [arg ...]
fastlsprof report [options] FILE ...   show, merge or convert profiles
fastlsprof diff [options] OLD NEW      compare two, or fail on growth
fastlsprof attach [options] PID        profile a running process
fastlsprof dump PID                    print its stacks""",
    description="""\
Run a Python program, and report where its time went. Options go before the
program's name; what follows it is the program's.

Examples:
  fastlsprof -s tottime app.py        cProfile's table
  fastlsprof --lines app.py           the slow lines of your own code
  fastlsprof --mine pytest -q         your functions, under an installed command
  fastlsprof -o app.html app.py       a page with a flame graph
  fastlsprof -o app.prof app.py       a file for report, diff or pstats""",
    epilog="""\
With only -m, -c, --no-builtins and a -s of cProfile's, the report is cProfile's
table. Each subcommand has its own --help.""",
    version=f"fastlsprof {__version__}\n",
)


class Run:
    """What the user asked for. Raises ValueError if it makes no sense."""

    output: Output | None  # None for cProfile's table, in the order of `_table_sort`

    def __init__(self, values: dict[str, Any], command: list[str]) -> None:
        self.command = command  # the script or module, then its arguments
        self.is_module, self.subprocesses = "module" in values, "subprocesses" in values
        self.code = None
        if "code" in values:
            if self.is_module or not command:
                raise ValueError("-c cannot go with -m" if command else "give code after -c")
            self.code, command[0] = command[0], "-c"
        if not command:
            raise ValueError(f"name a {'module' if self.is_module else 'script'} to profile")
        self.path = values.get("path")
        _check_exclusive(values)
        if self.path and not self.is_module and _is_same_file(self.path, command[0]):
            raise ValueError(f"the profile would overwrite the script {command[0]!r}")
        recorder, output = given(values, RECORDER_OPTIONS), given(values, OUTPUT_OPTIONS)
        wants_table = values.keys() <= {"module", "code", "no_builtins", "sort", "dump_on"}
        self._table_sort = values.get("sort", "cumulative")
        if self._table_sort in NEEDED_TO_SORT:
            wants_table = False
        elif "sort" in output and (wants_table or "path" in output) and not asks_for_data(output):
            from fastlsprof._reports.cprofile_table import ORDERS

            check_choice("-s", self._table_sort, ORDERS)
            del output["sort"]  # cProfile takes -s beside -o, and ignores it
        if wants_table:
            self.recipe, self.output = Recipe("Profile", recorder), None
        else:
            self.recipe, self.output = plan(recorder, output, prints_data=True)
        self.recorder = self.recipe.make()
        self._search_path = sys.path[:]
        self.dump_signal, self.rotation = 0, None
        if "dump_on" in values:
            from fastlsprof._cli.meanwhile import signal_named

            self.dump_signal = signal_named(values["dump_on"])
        if "every" in values:
            from fastlsprof._cli.meanwhile import rotation

            if self.output is None or self.path is None:
                raise ValueError("--every needs -o with a pattern, such as 'p-{pid}-{time}.prof'")
            self.rotation = rotation(self.recorder, values["every"], self.output, command[0])

    def produce(
        self,
        recorder: Recorder,
        stream: object,
        family: Family | None = None,
        hint: str = "",
        occasion: int = ORDERLY,
    ) -> tuple[str | bytes, str]:
        """The report or the content of the file, and a warning."""
        if self.output is None:
            from fastlsprof._reports.cprofile_table import render

            assert isinstance(recorder, Profile)
            if occasion == BEFORE_EXEC:
                return render(self._stats_with_open_calls(recorder), self._table_sort), hint
            recorder.create_stats()
            return render(recorder.stats, self._table_sort), hint
        whole = family.profile() if family else profile_of(recorder)
        profile = self.output.trim(whole).replace(title=self.command[0])
        if hint:
            profile = profile.noted("children-unrecorded", hint)
        return self.output.produce(profile, stream), warning_about(profile, self.output)

    def produce_so_far(self, recorder: Recorder, stream: object) -> str | bytes:
        """The same, beside the running program, whose search path and modules must stay put."""
        if self.output is not None:
            return self.produce(recorder, stream)[0]
        from fastlsprof._formats.native import pstats_table
        from fastlsprof._reports.cprofile_table import render

        return render(marshal.loads(pstats_table(profile_of(recorder))), self._table_sort)

    def _stats_with_open_calls(self, recorder: Profile) -> Any:
        """Too slow to rehearse at every start, so it imports now, out of the program's folders."""
        theirs, sys.path = sys.path, self._search_path
        try:
            with PrivateImports():
                from fastlsprof._formats.native import pstats_table

                return marshal.loads(pstats_table(profile_of(recorder)))
        finally:
            sys.path = theirs


def _check_exclusive(values: dict[str, Any]) -> None:
    keys = [key for key in ("every", "dump_on", "subprocesses") if key in values]
    if keys[1:]:
        one, other = (f"--{key.replace('_', '-')}" for key in keys[:2])
        follows = (one, other) == ("--every", "--subprocesses")
        raise ValueError(f"{one} cannot go with {other}" + "; it follows forks by itself" * follows)


def _is_same_file(one: str, other: str) -> bool:
    # Not a terminal, which /dev/stdout and /dev/stdin may share.
    return os.path.isfile(one) and os.path.isfile(other) and os.path.samefile(one, other)


def parse_arguments(arguments: list[str]) -> Run:
    """Return the run, or exit: with status 2 for a mistake, 0 after --help or --version."""
    try:
        return Run(*PARSER.parse(arguments))
    except ValueError as error:
        option = str(error).partition("no such option: ")[2]
        hint = option and about_unknown_option(option)
        PARSER.error(f"{error} ({hint})" if hint else str(error))


def _run_in_periods(recorder: Recorder, rotation: Continuous, target: Target) -> None:
    rotation._begin()
    try:
        error = run_target(recorder, target)
    except BaseException:
        rotation._abandon()
        raise
    rotation.stop()
    if error is not None:
        raise error


def run_program(arguments: list[str]) -> None:
    family = None
    with PrivateImports() as imports:
        run = parse_arguments(arguments)
        delivery = StreamDelivery(run.path)
        delivery.warn(run.output.warning if run.output else "")
        # A rehearsal imports all that the real delivery will need, while importing is still safe.
        stand_in = run.recorder
        if isinstance(stand_in, Profile):
            extras = dict.fromkeys(run.recipe.keywords.keys() & {"lines", "timeline"}, True)
            stand_in = Recipe("Profile", {"tree": True, **extras}).make()
            launch(stand_in, (exec, (compile("0", "<stdin>", "exec"), {})), with_threads=False)
        run.produce(stand_in, delivery.stdout)
        if run.dump_signal:
            from fastlsprof._cli.meanwhile import on_signal

            run.produce_so_far(stand_in, sys.stderr)
            so_far = StreamDelivery(run.path or "/dev/stderr")
            so_far.may_flush = False
        if run.subprocesses:
            from fastlsprof._run.processes.family import Family

            family = Family(run.recipe, run.recorder, imports)
    if run.rotation or run.dump_signal:
        # Our imports stay hidden while the program runs, but this one looks itself up by name.
        import warnings  # noqa: F401

    def dump() -> None:
        try:
            so_far.write(run.produce_so_far(run.recorder, sys.__stderr__))
        except Exception as error:
            so_far.complain(f"cannot make the report: {str(error) or 'out of memory'}")

    def deliver(occasion: int) -> int:
        """Return 0, or the exit status for a failure, whatever the program has left behind."""
        if dumps:
            dumps.pop().cancel()  # or a dump might replace the whole profile
        streams: tuple[Any, ...] = vars(sys).get("stdout", delivery.stdout), delivery.stdout
        for stream in streams if occasion == ORDERLY else ():
            try:  # noqa: SIM105 (contextlib is slow to import)
                stream.flush()  # What the program printed comes first.
            except Exception:
                pass  # The program may have put anything there.
        delivery.may_flush = occasion == ORDERLY
        hint = workers.hint() if workers else ""
        try:
            # At any other ending the program may go on, and must not meet a thread of ours.
            with delivery.slow_work("Preparing the result", shown=occasion == ORDERLY):
                content, warning = imports.call(
                    run.produce, run.recorder, delivery.stdout, family, hint, occasion
                )
        except Exception as error:  # It must not reach the program, which may go on.
            delivery.complain(f"cannot make the report: {str(error) or 'out of memory'}")
            return 1
        delivery.warn(warning)
        return delivery.write(content)

    def listen() -> None:
        if run.dump_signal:
            dumps.append(on_signal(run.dump_signal, dump))

    def exec_failed() -> None:
        listen()
        if run.path is None:
            delivery.warn("exec failed after that report was printed; the whole one will follow")

    target = load_target(run.command, is_module=run.is_module, code=run.code)
    if run.rotation:
        return _run_in_periods(run.recorder, run.rotation, target)
    delivery.keep_descriptors()
    dumps: list[Repeater] = []
    listen()
    workers = None if family else Workers()
    if family:
        error = family.run(target, deliver, exec_failed)
    else:
        guard = TerminationGuard(run.recorder.disable)
        guard.watch(deliver, exec_failed)
        try:
            error = run_target(run.recorder, target)
        except BaseException:
            guard.stand_down()
            raise
        status = guard.finish()
        delivery.release_descriptors()
        if status and is_success(error):
            raise SystemExit(status)
    if error is not None:
        raise error
