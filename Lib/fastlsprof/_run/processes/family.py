"""The first process's side: sending for the children's recordings, and adding them to its own."""

from __future__ import annotations

import atexit
import os
import tempfile

from fastlsprof._recording import Recording, merge
from fastlsprof._run.processes.follower import Follower
from fastlsprof._run.processes.names import FIRST_PROCESS, in_process
from fastlsprof._run.processes.spool import Spool
from fastlsprof._run.recipe import recording_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from fastlsprof._run import Recorder
    from fastlsprof._run.imports import PrivateImports
    from fastlsprof._run.recipe import Recipe

SPOOL_VARIABLE = "FASTLSPROF_SPOOL"  # read by sitecustomize.py
_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


class Family:
    """Made before the run, inside *imports*."""

    def __init__(self, recipe: Recipe, recorder: Recorder, imports: PrivateImports) -> None:
        self._recipe, self._recorder, self._imports = recipe, recorder, imports

    def follow(self, deliver: Callable[[], int], afterwards: Callable[[], None]) -> None:
        """Follow children from now on, and call *deliver* when this process ends.

        *afterwards* comes last of all, if the interpreter shuts down in the usual way.
        """
        try:
            folder = self._imports.call(lambda: tempfile.mkdtemp(prefix="fastlsprof-"))
            self._spool = Spool(os.path.abspath(folder))
            self._spool.write_recipe(self._recipe)
        except OSError as error:
            raise SystemExit(f"fastlsprof: cannot make a temporary folder: {error}") from None
        os.environ[SPOOL_VARIABLE] = self._spool.folder
        theirs = os.environ.get("PYTHONPATH")
        os.environ["PYTHONPATH"] = _STARTUP + os.pathsep + theirs if theirs else _STARTUP

        def deliver_and_tidy() -> int:
            try:
                return deliver()
            finally:
                self._spool.remove()

        atexit.register(afterwards)
        follower = Follower(self._recorder, self._spool, self._imports)
        follower.install()
        follower.at_end(deliver_and_tidy)

    def recording(self) -> Recording:
        """The recordings of this process and of all the children that have ended."""
        own = in_process(recording_of(self._recorder), FIRST_PROCESS)
        try:
            children, missed = self._spool.collect()
        except OSError as error:
            return _noted(own, f"Child processes are missing: {error}.")
        whole = merge([own, *children])
        if not missed:
            return whole
        subject = "1 child process is" if missed == 1 else f"{missed:,} child processes are"
        causes = "still running, killed, replaced by exec, or unable to import fastlsprof"
        return _noted(whole, f"{subject} missing: {causes}.")


def _noted(recording: Recording, note: str) -> Recording:
    info = recording._info
    return Recording(recording._parts, info._replace(notes=(*info.notes, note)))
