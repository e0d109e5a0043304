"""Recording in periods: Continuous and --every, and the file that each period gets."""

import itertools
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from fastlsprof._model.data import ProfileData
from fastlsprof._os.files import AnyPath, check_writable
from fastlsprof._os.modules import load
from fastlsprof._os.unpatched import open, os, time
from fastlsprof._output import OUTPUTS, encode, format_for
from fastlsprof._recording import Recording

from .run import AnyRecorder, Run, Sink, profile_of

if TYPE_CHECKING:
    from .config import Config
    from .console import Console


class Continuous:
    """Keeps a recorder on, in this process and its forks, and empties it at intervals.

    every: the seconds in a period.
    output: a path with {time}, and maybe {pid}, in its file name, whose suffix picks the format.
        Or a function, which is called with each period's Recording, on a thread of its own.
    """

    __module__ = "fastlsprof"

    def __init__(
        self, recorder: AnyRecorder, every: float, output: AnyPath | Callable[[Recording], object]
    ) -> None:
        if isinstance(recorder, type) or not hasattr(recorder, "recording"):
            raise TypeError(f"recorder must be a Sampler, a Profile or a Scopes, not {recorder!r}")
        if callable(output):
            sink = Periods(lambda period: output(Recording(period)))
        else:
            pattern, format = Pattern(output), format_for(output)
            load(OUTPUTS[format].module)
            sink = Periods(
                lambda period: pattern.write(period.info.started, encode(period, format))
            )
        self._run = Run(recorder, sink, every=float(every))

    def start(self) -> None:
        """Enable the recorder, and begin the first period."""
        if not self._run.is_active:
            self._run.start()
            try:
                self._run.recorder.enable()
            except BaseException:
                self._run.cancel()
                raise

    def stop(self) -> None:
        """Disable the recorder, and hand over the last period."""
        if self._run.is_active:
            self._run.recorder.disable()  # here already, so that no more of our calls have rows
            self._run.finish()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()


class Periods(Sink):
    """Empties the recorder at each trigger, and calls *output* unless nothing was recorded."""

    def __init__(self, output: Callable[[ProfileData], object]) -> None:
        self._output, self._has_failed = output, False

    def open(self) -> None:
        self._since, self._has_failed = time.time(), False

    def write(self, recorder: AnyRecorder, trigger: str) -> int:
        try:
            since, self._since = self._since, time.time()
            profile = profile_of(recorder, clear=True)
            if profile.tracks:
                self._output(profile.replace(started=since, duration=max(self._since - since, 0.0)))
        except BaseException as error:  # not even sys.exit() in the output may end the thread
            self.failed(error)
        return 0

    def failed(self, error: BaseException) -> None:
        if not self._has_failed:
            self._has_failed = True
            with suppress(Exception):  # Not sys.stderr, whose lock a fork might copy while held.
                text = (
                    f"fastlsprof: a period's profile was lost: {type(error).__name__}: {error}"
                    " (recording goes on, and this is reported only once)\n"
                )
                os.write(2, text.encode(errors="backslashreplace"))

    def for_fork(self) -> Self:
        return self


def in_files(config: "Config", title: str, console: "Console | None" = None) -> Periods:
    """The sink for --every. Only this process prints a view, and only if it has a *console*."""
    pattern, pid = Pattern(config.path or ""), os.getpid()

    def output(period: ProfileData) -> None:
        profile = config.trim(period).replace(title=title)
        pattern.write(period.info.started, config.encode(profile))
        if console and config.view and os.getpid() == pid:
            console.show(config.render(profile, console.stream))

    return Periods(output)


class Pattern:
    """A path whose file name holds {time}, and maybe {pid}. Raises ValueError for a bad one."""

    def __init__(self, pattern: AnyPath) -> None:
        text = os.fsdecode(pattern)
        folder, self._name = os.path.split(text)
        if "{time}" not in self._name:
            raise ValueError(
                f"the file name in {text!r} needs {{time}}, or each period would overwrite the last"
            )
        if {"{", "}"} & set(folder + self._name.replace("{time}", "").replace("{pid}", "")):
            raise ValueError(f"{text!r} may hold only {{time}} and {{pid}}, in the file name")
        try:
            self._folder = os.path.realpath(folder)  # The program may change directory.
            check_writable(self._paths(0)[1])
        except OSError as error:
            raise ValueError(f"cannot write {text!r}: {error.strerror}") from None

    def write(self, started: float, content: bytes) -> None:
        """Make a whole new file. If its name is taken, it gets the next millisecond's."""
        for milliseconds in itertools.count(int(started * 1000)):
            if _create(*self._paths(milliseconds), content):
                return

    def _paths(self, milliseconds: int) -> tuple[str, str]:
        """The file, and its hidden draft."""
        seconds, fraction = divmod(milliseconds, 1000)
        stamp = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime(seconds))}.{fraction:03}Z"
        name = self._name.format(time=stamp, pid=os.getpid())
        return os.path.join(self._folder, name), os.path.join(self._folder, f".{name}.tmp")


def _create(path: str, draft: str, content: bytes) -> bool:
    """Only one process can make the draft, and so only one can claim the name."""
    try:
        file = open(draft, "xb")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(content)
        if not os.path.lexists(path):
            os.rename(draft, path)
            return True
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
    os.unlink(draft)
    return False
