"""Handing the result to the user, whatever state the program has left the process in."""

from __future__ import annotations

import io
import sys

from fastlsprof._profile import Profile
from fastlsprof._run.options import titled
from fastlsprof._run.recipe import recording_of
from fastlsprof._run.streams import Destination

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from fastlsprof._cli.arguments import Run
    from fastlsprof._recording import Recording
    from fastlsprof._run import Recorder
    from fastlsprof._run.imports import PrivateImports


class Delivery:
    """Made before the run, inside *imports*."""

    def __init__(self, run: Run, imports: PrivateImports) -> None:
        self._run = run
        self._imports = imports
        self._warning = ""
        path = run.output.path if run.output else None
        self._destination = Destination(path, sys.stdout, sys.stderr)
        if run.output and run.output.warning:
            self._destination.complain(f"warning: {run.output.warning}")
        # A rehearsal imports all that the real delivery will need, while importing is still safe.
        if isinstance(run.recorder, Profile):
            stand_in = Profile(tree=True)
            stand_in.runcall(len, "")
            self._produce(stand_in)
        else:
            self._produce(run.recorder)

    def deliver(self, source: Callable[[], Recording] | None = None) -> int:
        """Write the file or print the report. Return 0, or the exit status for a failure.

        *source* gives a recording to show in place of the recorder's own.
        """
        try:  # noqa: SIM105 (contextlib is slow to import)
            sys.stdout.flush()  # What the program printed comes first.
        except Exception:
            pass  # The program may have put anything there.
        try:
            content = self._imports.call(lambda: self._produce(self._run.recorder, source))
        except (ValueError, OSError, MemoryError) as error:
            self._destination.complain(f"cannot make the report: {str(error) or 'out of memory'}")
            return 1
        if self._warning:
            self._destination.complain(f"warning: {self._warning}")
        return self._destination.write(content)

    def _produce(
        self, recorder: Recorder, source: Callable[[], Recording] | None = None
    ) -> str | bytes:
        output = self._run.output
        if output is None:
            assert isinstance(recorder, Profile)
            return _cprofile_table(recorder, self._run.table_sort)
        recording = titled(source() if source else recording_of(recorder), self._run.command[0])
        if recording._info.interval or recording._info.marked:
            from fastlsprof._run.sampling import warning_about

            self._warning = warning_about(recording, shown=output.format is None)
        if output.format is None:
            return output.render(recording, self._destination.stdout)
        return output.encode(recording)


def _cprofile_table(recorder: Profile, sort: str) -> str:
    table = io.StringIO()
    their_stdout, sys.stdout = sys.stdout, table
    try:
        recorder.print_stats(sort)
    finally:
        sys.stdout = their_stdout
    return table.getvalue()
