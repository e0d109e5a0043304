"""The files of periods: their names, and how many of them stay."""

import itertools
import operator
import re
from contextlib import suppress

from fastlsprof._os.files import AnyPath, check_writable
from fastlsprof._os.private_files import create_private_file, draft_of
from fastlsprof._os.unpatched import os, time

_FIELDS = {"{time}": r"(\d{8}T\d{6}\.\d{3}Z)", "{pid}": r"\d+"}
_FIELD = re.compile(r"(\{time\}|\{pid\})")


class Pattern:
    """A path whose file name holds {time}, and maybe {pid}. Raises ValueError for a bad one."""

    def __init__(self, pattern: AnyPath, keep: int | None = None) -> None:
        if keep is not None and operator.index(keep) < 1:
            raise ValueError(f"keep must be at least 1, not {keep!r}")
        text, self._keep = os.fsdecode(pattern), keep
        folder, self._name = os.path.split(text)
        if "{time}" not in self._name:
            raise ValueError(
                f"the file name in {text!r} needs {{time}}, or each period would overwrite the last"
            )
        if {"{", "}"} & set(folder + _FIELD.sub("", self._name)):
            raise ValueError(f"{text!r} may hold only {{time}} and {{pid}}, in the file name")
        parts = (_FIELDS.get(part) or re.escape(part) for part in _FIELD.split(self._name))
        self._fits = re.compile("".join(parts), re.ASCII).fullmatch
        try:
            self._folder = os.path.realpath(folder)  # The program may change directory.
            check_writable(draft_of(self._path(0)))
        except OSError as error:
            raise ValueError(f"cannot write {text!r}: {error.strerror}") from None

    def write(self, started: float, content: bytes) -> None:
        """Make a whole new file. If its name is taken, it gets the next millisecond's."""
        for milliseconds in itertools.count(int(started * 1000)):
            if create_private_file(self._path(milliseconds), content):
                break
        if self._keep is not None:
            for _, name in self._files()[: -self._keep]:
                with suppress(OSError):  # Another process may delete it first, or have it open.
                    os.unlink(os.path.join(self._folder, name))

    def count_since(self, moment: float) -> int:
        """The files of all processes whose periods began at that time.time() or later."""
        first = _stamp(int(moment * 1000))
        return sum(stamp >= first for stamp, _ in self._files())

    def _files(self) -> list[tuple[str, str]]:
        """The time and the name of each file that fits, oldest first."""
        try:
            names = os.listdir(self._folder)
        except OSError:  # A folder may take files and yet not list them.
            return []
        return sorted((found[1], found[0]) for found in filter(None, map(self._fits, names)))

    def _path(self, milliseconds: int) -> str:
        name = self._name.format(time=_stamp(milliseconds), pid=os.getpid())
        return os.path.join(self._folder, name)


def _stamp(milliseconds: int) -> str:
    seconds, fraction = divmod(milliseconds, 1000)
    return f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime(seconds))}.{fraction:03}Z"
