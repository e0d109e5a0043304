"""The first process's side: sending for the children's profiles, and adding them to its own."""

import atexit
import os
import tempfile
from collections.abc import Callable

from fastlsprof._model.data import ProfileData
from fastlsprof._model.merge import merge
from fastlsprof._run.ending import is_success
from fastlsprof._run.imports import PrivateImports
from fastlsprof._run.plan import Recipe, profile_of
from fastlsprof._run.processes.follower import FIRST_PROCESS, Follower, in_process
from fastlsprof._run.processes.spool import Spool
from fastlsprof._run.target import TargetNotFoundError, run_target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fastlsprof._run import Recorder
    from fastlsprof._run.target import Target

SPOOL_VARIABLE = "FASTLSPROF_SPOOL"  # read by sitecustomize.py
_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


class Family:
    """Made before the run, inside *imports*."""

    def __init__(self, recipe: Recipe, recorder: "Recorder", imports: PrivateImports) -> None:
        self._recipe, self._recorder, self._imports = recipe, recorder, imports

    def run(self, target: "Target", deliver: Callable[[], int]) -> BaseException | None:
        """As run_target. The delivery waits for the end of the process, as the children may."""
        try:
            folder = self._imports.call(lambda: tempfile.mkdtemp(prefix="fastlsprof-"))
            self._spool = Spool(os.path.abspath(folder))
            self._spool.write_recipe(self._recipe)
        except OSError as error:
            raise SystemExit(f"fastlsprof: cannot make a temporary folder: {error}") from None
        os.environ[SPOOL_VARIABLE] = self._spool.folder
        theirs = os.environ.get("PYTHONPATH")
        os.environ["PYTHONPATH"] = _STARTUP + os.pathsep + theirs if theirs else _STARTUP

        found, succeeded, status = True, False, 0

        def deliver_and_tidy() -> int:
            nonlocal status
            try:
                status = deliver() if found else 0
            finally:
                self._spool.remove()
            return status

        @atexit.register  # before the follower's, and so it runs last of all
        def fail_if_undelivered() -> None:
            if status and succeeded:
                os._exit(status)  # Nothing else can change the status this late.

        follower = Follower(self._recorder, self._spool, self._imports)
        follower.install()
        follower.at_end(deliver_and_tidy)
        try:
            ending = run_target(self._recorder, target)
        except TargetNotFoundError:
            found = False
            raise
        succeeded = is_success(ending)
        return ending

    def profile(self) -> ProfileData:
        """The profiles of this process and of all the children that have ended."""
        own = in_process(profile_of(self._recorder), FIRST_PROCESS)
        try:
            children, missed = self._spool.collect()
        except OSError as error:
            return own.noted("children-missing", f"Child processes are missing: {error}.")
        whole = merge([own, *children])
        subject = "1 child process is" if missed == 1 else f"{missed:,} child processes are"
        causes = "still running, killed, replaced by exec, or unable to import fastlsprof"
        return whole.noted("children-missing", f"{subject} missing: {causes}.") if missed else whole
