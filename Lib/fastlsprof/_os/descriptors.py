"""Finding a descriptor to write the profile with, when the program has used them all up."""

import errno
import sys

from .unpatched import os

if sys.platform != "win32":
    import resource

_STDIN = 0
_HEADROOM = 4096  # enough to outlast threads that go on leaking


def status_of(descriptor: int) -> os.stat_result | None:
    try:
        return os.fstat(descriptor)
    except OSError:
        return None


def refers_to(descriptor: int, file: os.stat_result | None) -> bool:
    """Whether a descriptor is open on the file that an earlier `status_of` described."""
    status = status_of(descriptor)
    return bool(status and file and os.path.samestat(status, file))


_original_stdin = status_of(_STDIN)


class FreeDescriptor:
    """A block in which a file can be opened. If need be, the limit on descriptors is raised in it.

    If the hard limit is reached and the program *has_ended*, standard input gives up its place,
    and is empty afterwards. A descriptor kept in reserve would not do: the program may lower the
    limit to below its number.
    """

    def __init__(self, *, has_ended: bool) -> None:
        self._has_ended, self._took_stdin = has_ended, False
        self._limits: tuple[int, int] | None = None

    def __enter__(self) -> None:
        if not _are_used_up():
            return
        self._raise_limit()
        # A file that the program has put on that descriptor is not ours to close.
        if self._has_ended and _are_used_up() and refers_to(_STDIN, _original_stdin):
            os.close(_STDIN)
            self._took_stdin = True

    def __exit__(self, *exc_info: object) -> None:
        try:
            if self._took_stdin and not status_of(_STDIN):
                os.set_inheritable(os.open(os.devnull, os.O_RDONLY), True)
            if sys.platform != "win32" and self._limits:
                resource.setrlimit(resource.RLIMIT_NOFILE, self._limits)
        except (OSError, ValueError):
            pass  # Another thread has taken the place, or has lowered the hard limit.

    def _raise_limit(self) -> None:
        if sys.platform != "win32":
            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            wanted = soft + _HEADROOM
            if hard != resource.RLIM_INFINITY:
                wanted = min(wanted, hard)
            try:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            except (OSError, ValueError):
                return  # The system has a lower limit of its own.
            self._limits = soft, hard


def _are_used_up() -> bool:
    try:
        os.close(os.open(os.devnull, os.O_RDONLY))
    except OSError as error:
        return error.errno == errno.EMFILE
    return False
