"""The temporary folder through which children get the options and hand back their profiles.

A child has one file there, whose suffix tells how far it has come. So a file that is not done
stands for a child that is missing, and its name and suffix say which one and why.
"""

import marshal
import sys
from typing import Any, NamedTuple

from fastlsprof._model.data import ProfileData
from fastlsprof._os.exits import GRACE_SECONDS, KILL_WARNING, WRITE_SECONDS
from fastlsprof._os.unpatched import open, os, time
from fastlsprof._output.native import trailer
from fastlsprof._output.native.checks import BadFile

if sys.platform == "win32":
    import _winapi

# A child that has just been told to end gets this long to begin saving its profile.
PATIENCE_SECONDS = 0.5

_OPTIONS = "options"
# The file holds the name of the program, and once it is done, the profile.
_PENDING, _SAVING, _DONE, _FAILED = ".pending", ".saving", ".done", ".failed"
_CANNOT_IMPORT = ".no-import"  # written by sitecustomize.py
_KILLED = ".killed"  # after a bare process id, written by the killer
_ASKED = ".asked"  # beside the child's file, written by one that is about to terminate it

_STILL_RUNNING = "still running when the program ended; have the program stop it and wait for it"
_KILLED_BY_PROGRAM = "the program sent it SIGKILL; stop it with SIGTERM if its work should count"
_CAUSES = {
    _PENDING: "ended with no chance to save, as after a crash, or when terminated from outside"
    " or in a long C call; have it return or exit"
    if os.name == "nt"
    else "ended with no chance to save, as after SIGKILL, a crash or a change of user;"
    " have it return, exit or get SIGTERM, as the same user",
    _SAVING: "killed while it saved its profile; give it longer to end",
    _DONE: "its profile cannot be read; check the temporary folder",
    _FAILED: "could not save its profile ({}); check memory and the temporary folder",
    _CANNOT_IMPORT: "could not import this copy of fastlsprof; run it with the same Python",
}


class Missing(NamedTuple):
    program: str
    pid: int
    cause: str  # and what to do


class Spool:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._removed: dict[str, bytes] = {}

    def write_options(self, options: tuple[dict[str, Any], str]) -> None:
        """They are the arguments of a Config."""
        _write(os.path.join(self.folder, _OPTIONS), marshal.dumps(options))

    def read_options(self) -> Any:
        return marshal.loads(_read(os.path.join(self.folder, _OPTIONS)))

    def new_ticket(self) -> str:
        """Tickets sort by age, and differ even where process ids are reused."""
        launcher = f"-{os.getppid()}" if _has_launcher() else ""  # by which the parent knows it
        return os.path.join(self.folder, f"{time.time_ns():020}{launcher}-{os.getpid()}")

    def announce(self, ticket: str, program: str) -> None:
        self._program = os.fsencode(program)
        _write(ticket + _PENDING, self._program)

    def begin_saving(self, ticket: str) -> None:
        os.rename(ticket + _PENDING, ticket + _SAVING)

    def hand_in(self, ticket: str, profile: ProfileData) -> None:
        _write(ticket + ".part", trailer.append(b"", profile))
        os.rename(ticket + ".part", ticket + _DONE)
        os.unlink(ticket + _SAVING)

    def excuse(self, ticket: str, reason: str) -> None:
        try:
            os.rename(ticket + _SAVING, ticket + _FAILED)
            _write(ticket + _FAILED, self._program + b"\0" + os.fsencode(reason))
        except OSError:
            pass  # The first process has ended, or will have to do without the reason.

    def take_back(self, ticket: str) -> None:
        """The child goes on after all, and will hand in more."""
        try:
            _write(ticket + _PENDING, self._program)
            os.unlink(ticket + _DONE)
        except OSError:
            pass  # The first process has ended.

    def prepare_kill(self, pid: int) -> None:
        """Return once that child has saved its profile, or has let its chance to begin go by."""
        try:
            _write(os.path.join(self.folder, f"{pid}{_KILLED}"), b"")
            if pid == os.getpid():
                return
            is_warned = _PENDING in self._states(pid).values() and _warn_of_kill(pid)
            self._settled_states(PATIENCE_SECONDS if is_warned else 0, pid)
        except OSError:
            pass  # The first process has ended, or the child has.

    def ask_to_save(self, pid: int) -> None:
        """Return once that child has done so, or has had as long as SIGTERM would give it."""
        try:
            for ticket in self._states(pid):
                _write(ticket + _ASKED, b"")
            self._settled_states(GRACE_SECONDS, pid)
        except OSError:
            pass  # The first process has ended.

    def is_asked_to_save(self, ticket: str) -> bool:
        return os.path.exists(ticket + _ASKED)

    def collect(self, *, has_ended: bool = True) -> tuple[list[ProfileData], list[Missing]]:
        profiles, missing = [], []
        for ticket, state in self._settled_states(PATIENCE_SECONDS * has_ended).items():
            content = b""
            try:
                content = _read(ticket + state)
                if state == _DONE:
                    profiles.append(trailer.decode(content))
                    continue
            except (OSError, BadFile):
                content = b""
            program, _, reason = content.decode(errors="replace").partition("\0")
            cause = _CAUSES[state].format(reason or "no reason given")
            if state in (_PENDING, _SAVING) and _runs(_pid(ticket)):
                cause = _STILL_RUNNING if has_ended else "still running"
            elif state == _PENDING and os.path.exists(f"{self.folder}/{_pid(ticket)}{_KILLED}"):
                cause = _KILLED_BY_PROGRAM
            missing.append(Missing(program or "python", _pid(ticket), cause))
        return profiles, missing

    def remove(self, *, restorable: bool = False) -> None:
        closed = self.folder + ".closed"
        try:
            os.rename(self.folder, closed)  # so that children that live on can add nothing
            for name in os.listdir(closed):
                if restorable:
                    self._removed[name] = _read(os.path.join(closed, name))
                os.unlink(os.path.join(closed, name))
            os.rmdir(closed)
        except OSError:
            pass  # The program may have emptied the temporary directory itself.

    def restore(self) -> None:
        removed, self._removed = self._removed, {}
        try:
            os.mkdir(self.folder, 0o700)
            for name, content in removed.items():
                _write(os.path.join(self.folder, name), content)
        except OSError:
            pass  # collect() meets the same trouble, and the report names it.

    def _settled_states(self, seconds_to_begin: float, pid: int | None = None) -> dict[str, str]:
        """Wait for the children that may yet save their profiles."""
        start = time.monotonic()
        patience = {_PENDING: seconds_to_begin, _SAVING: WRITE_SECONDS}
        while True:
            states, waited = self._states(pid), time.monotonic() - start
            # Windows refuses to open a file that is being renamed, so wait for all of hand_in().
            busy = states | {t: _SAVING for t in states if os.path.exists(t + _SAVING)}
            if not any(waited < patience.get(s, 0) and _runs(_pid(t)) for t, s in busy.items()):
                return states
            time.sleep(0.01)

    def _states(self, pid: int | None = None) -> dict[str, str]:
        """The state of each ticket, oldest first. Of two files, ".done" sorts first and wins."""
        states: dict[str, str] = {}
        for ticket, state in sorted(map(os.path.splitext, os.listdir(self.folder))):
            pids = ticket.split("-")[1:] or [""]
            if state in _CAUSES and pids[-1].isdecimal() and (pid is None or str(pid) in pids):
                states.setdefault(os.path.join(self.folder, ticket), state)
        return states


def _pid(ticket: str) -> int:
    return int(ticket.rpartition("-")[2])


def _warn_of_kill(pid: int) -> bool:
    """Only a process that handles the warning gets it. Another would die of the wrong signal."""
    if not KILL_WARNING:
        return False
    handled = _read(f"/proc/{pid}/status").partition(b"\nSigCgt:")[2].partition(b"\n")[0]
    if not int(handled or b"0", 16) >> (KILL_WARNING - 1) & 1:
        return False
    os.kill(pid, KILL_WARNING)
    return True


def _has_launcher() -> bool:
    """On Windows a virtual environment's python.exe starts the real one, but not for a worker."""
    in_environment = os.name == "nt" and sys.prefix != sys.base_prefix
    return in_environment and "--multiprocessing-fork" not in sys.orig_argv


def _runs(pid: int) -> bool:
    if sys.platform == "win32":  # where os.kill(pid, 0) would send Ctrl-C
        try:
            process = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
        except OSError as error:
            return isinstance(error, PermissionError)
        running = _winapi.WaitForSingleObject(process, 0) == _winapi.WAIT_TIMEOUT
        _winapi.CloseHandle(process)
        return running
    try:
        os.kill(pid, 0)
        return _read(f"/proc/{pid}/stat").rpartition(b") ")[2][:1] != b"Z"  # dead, but not reaped
    except OSError as error:
        return not isinstance(error, ProcessLookupError)


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _write(path: str, content: bytes) -> None:
    with open(path, "wb") as file:
        file.write(content)
