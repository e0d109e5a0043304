"""A file for each period, named after its process and its time."""

import itertools
import os
import time
from contextlib import suppress

from fastlsprof._os.files import AnyPath, check_writable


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
        file = open(draft, "xb")  # noqa: SIM115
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
