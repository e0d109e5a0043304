"""The first process's side: sending for the children's profiles, and adding them to its own."""

import atexit
import os
import tempfile
from collections.abc import Callable

from fastlsprof._model.data import ProfileData
from fastlsprof._model.merge import merge
from fastlsprof._run.ending import BEFORE_EXEC, is_success
from fastlsprof._run.imports import PrivateImports
from fastlsprof._run.plan import Recipe, profile_of
from fastlsprof._run.processes.follower import FIRST_PROCESS, Follower, in_process
from fastlsprof._run.processes.spool import Missing, Spool
from fastlsprof._run.target import TargetNotFoundError, run_target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fastlsprof._run import Recorder
    from fastlsprof._run.target import Target

SPOOL_VARIABLE = "FASTLSPROF_SPOOL"  # read by sitecustomize.py
_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
_MOST_NAMED = 5  # of the children that are missing for one cause


class Family:
    """Made before the run, inside *imports*."""

    def __init__(self, recipe: Recipe, recorder: "Recorder", imports: PrivateImports) -> None:
        self._recipe, self._recorder, self._imports = recipe, recorder, imports

    def run(
        self, target: "Target", deliver: Callable[[int], int], exec_failed: Callable[[], None]
    ) -> BaseException | None:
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

        def deliver_and_tidy(occasion: int) -> int:
            nonlocal status
            try:
                status = deliver(occasion) if found else 0
            finally:
                self._spool.remove(restorable=occasion == BEFORE_EXEC)
            return status

        def go_on() -> None:
            self._spool.restore()
            exec_failed()

        @atexit.register  # before the follower's, and so it runs last of all
        def fail_if_undelivered() -> None:
            if status and succeeded:
                os._exit(status)  # Nothing else can change the status this late.

        follower = Follower(self._recorder, self._spool, self._imports)
        follower.guard.watch(deliver_and_tidy, go_on)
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
            children, missing = self._spool.collect()
        except OSError as error:
            return own.noted("children-missing", f"Child processes are missing: {error}.")
        whole = merge([own, *children])
        return whole.noted("children-missing", _about(missing)) if missing else whole


def _about(missing: list[Missing]) -> str:
    by_cause: dict[str, list[str]] = {}
    for program, pid, cause in missing:
        by_cause.setdefault(cause, []).append(f"{program} (pid {pid})")
    sentences = []
    for cause, names in by_cause.items():
        others = f" and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else ""
        sentences.append(f"{', '.join(names[:_MOST_NAMED])}{others}: {cause}.")
    subject = f"{len(missing):,} child processes are" if missing[1:] else "1 child process is"
    return f"{subject} missing: {' '.join(sentences)}"
