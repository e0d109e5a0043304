"""``fastlsprof attach``: sampling a process that is running already."""

import math
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from fastlsprof._cli.streams import StreamDelivery
from fastlsprof._model.data import ProfileData
from fastlsprof._reports.names import clean
from fastlsprof._run.family import Family
from fastlsprof._run.options import CAPACITY, INTERVAL, OUTPUT_OPTIONS, SAMPLING, TO_RECORD, TO_SHOW
from fastlsprof._run.parser import HELP, Option, Parser, given, grouped
from fastlsprof._run.plan import Output, Recipe, check_format_has_file, plan

SAMPLER_OPTIONS = grouped(
    SAMPLING,
    INTERVAL,
    Option("--clock=CLOCK", "wall (the default), or cpu for threads at work", ("wall", "cpu")),
    CAPACITY,
)
PARSER = Parser(
    *grouped(
        TO_RECORD,
        Option("--duration=SECONDS", "for that long; by default, until Ctrl-C or its exit", float),
        Option("--subprocesses", "its Python children too, such as a server's workers"),
        Option("--exact", "every call, instead of samples; from Python 3.14"),
    ),
    *grouped(TO_SHOW, Option("--live", "the report meanwhile, renewed every second")),
    *OUTPUT_OPTIONS,
    *SAMPLER_OPTIONS,
    HELP,
    prog="fastlsprof attach",
    usage="fastlsprof attach [options] PID",
    description="""\
Sample a running process of the same Python version, without pausing it.

Examples:
  fastlsprof attach --live 1234                       watch it, as top does
  fastlsprof attach --duration 30 -o app.html 1234    a page of the next 30 s
  fastlsprof attach --subprocesses --no-idle 1234     a server's busy workers""",
    epilog="If the working folder has a script named attach, that is profiled instead.",
)
STEP, REFRESH = 0.05, 1.0  # seconds
ENDINGS = "SIGINT", "SIGTERM", "SIGHUP"
OTHER_SCREEN, USUAL_SCREEN, CLEAR_SCREEN = "\x1b[?1049h", "\x1b[?1049l", "\x1b[H\x1b[J"


def main(command: str, arguments: list[str]) -> int:
    """Return the exit status."""
    try:
        values, words = PARSER.parse(arguments, mixed=True)
        pid, duration = pid_among(words), values.get("duration", math.inf)
        if not duration > 0:
            raise ValueError("option --duration: the time must be above 0")
        check_format_has_file(values)
        if "live" in values and not os.isatty(1):
            raise ValueError("--live needs a terminal")
        recipe, output = _plan(values)
    except ValueError as error:
        PARSER.error(str(error))

    delivery = StreamDelivery(output.path)
    delivery.warn(output.warning)
    with errors_in_one_line():
        if recipe:
            profile = _count(pid, duration, recipe, delivery)
        else:
            profile = _sample(pid, duration, values, delivery)
        return delivery.deliver(output.trim(profile), output)


def _plan(values: dict[str, Any]) -> tuple[Recipe | None, Output]:
    if "exact" not in values:
        output = Output(**given(values, OUTPUT_OPTIONS))
        if output.format == "trace":
            raise ValueError("the trace format needs a timeline, and so --exact")
        return None, output
    for key in "live", "subprocesses", *given(values, SAMPLER_OPTIONS):
        if key in values:
            raise ValueError(f"--{key} cannot go with --exact")
    return plan({}, given(values, OUTPUT_OPTIONS))


def pid_among(words: list[str]) -> int:
    if len(words) != 1 or not words[0].isdecimal() or not 0 < int(words[0]) < 2**31:
        raise ValueError("give the id of one process")
    return int(words[0])


@contextmanager
def errors_in_one_line() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, NotImplementedError) as error:
        raise SystemExit(f"fastlsprof: {clean(str(error))}") from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None


def _sample(
    pid: int, duration: float, values: dict[str, Any], delivery: StreamDelivery
) -> ProfileData:
    with (
        _endings_noted() as endings,
        Family(pid, "subprocesses" in values, given(values, SAMPLER_OPTIONS)) as family,
        _live_view(family, values) if "live" in values else _progress_line(delivery) as show,
    ):
        start = due = time.monotonic()
        while (now := time.monotonic()) < start + duration and family.is_running() and not endings:
            if now >= due:
                family.refresh()
                limit = f" of {duration:g}" if duration < math.inf else ""
                show(f"Sampling {family}: {now - start:.0f}{limit} s. Ctrl-C ends it.")
                due = time.monotonic() + REFRESH
            time.sleep(max(min(STEP, start + duration - time.monotonic()), 0))
    return family.profile()


def _count(pid: int, duration: float, recipe: Recipe, delivery: StreamDelivery) -> ProfileData:
    from fastlsprof._run.injection import record_exactly

    with _endings_noted() as endings, _progress_line(delivery) as show:

        def go_on(seconds: float) -> bool:
            show(f"Recording process {pid}: {seconds:.0f} s. Ctrl-C ends it.")
            return not endings

        return record_exactly(pid, duration, recipe.keywords, go_on)


@contextmanager
def _endings_noted() -> Iterator[list[int]]:
    """Meanwhile, a signal to end only adds to the list. One that is ignored stays so."""
    endings: list[int] = []
    earlier = {
        number: signal.signal(number, lambda number, _: endings.append(number))
        for number in (signal.Signals[name] for name in ENDINGS if hasattr(signal, name))
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield endings
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _write(stream: Any, text: str) -> None:
    with suppress(OSError):  # A terminal that has gone must not cost the samples.
        print(text, end="", file=stream, flush=True)


@contextmanager
def _progress_line(delivery: StreamDelivery) -> Iterator[Callable[[str], None]]:
    with delivery.progress_line() as line:
        yield line.show


@contextmanager
def _live_view(family: Family, values: dict[str, Any]) -> Iterator[Callable[[str], None]]:
    wishes = {k: v for k, v in given(values, OUTPUT_OPTIONS).items() if k not in ("path", "format")}
    view = Output(**wishes)

    def show(heading: str) -> None:
        lines = [heading, *str(view.produce(view.trim(family.profile()), sys.stdout)).split("\n")]
        with suppress(OSError):
            lines = lines[: os.get_terminal_size(1).lines or None]
        _write(sys.stdout, CLEAR_SCREEN + "\n".join(lines))

    _write(sys.stdout, OTHER_SCREEN)
    try:
        yield show
    finally:
        _write(sys.stdout, USUAL_SCREEN)
