"""Handing a result to the user. A front end overrides how it shows things and complains."""

from __future__ import annotations

import sys

from fastlsprof._os.files import absolute, check_writable, write_atomically

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fastlsprof._model.data import ProfileData
    from fastlsprof._run.plan import Output


class Delivery:
    """To a file, or else to the screen. Made before the work: a bad path raises ValueError."""

    def __init__(self, path: str | None) -> None:
        self._name = "the report" if path is None else repr(path)
        self._path = path
        if path is not None:
            try:
                check_writable(path)
                self._path = absolute(path)  # The program may change directory.
            except OSError as error:
                raise ValueError(self._describe(error)) from None

    def deliver(self, profile: ProfileData, output: Output) -> int:
        self.warn(warning_about(profile, output))
        return self.write(output.produce(profile, sys.stdout))

    def write(self, content: str | bytes) -> int:
        """Return 0, or the exit status for a failure. Raising would hide how the program ended."""
        try:
            if self._path is None:
                self.show(content)
            else:
                assert isinstance(content, bytes)
                write_atomically(self._path, content)
                self._confirm()
        except OSError as error:
            return self._fail(error)
        return 0

    def warn(self, warning: str) -> None:
        if warning:
            self.complain(f"warning: {warning}")

    def show(self, content: str | bytes) -> None:
        print(content, end="")

    def complain(self, message: str) -> None:
        print(f"fastlsprof: {message}", file=sys.stderr)

    def _confirm(self) -> None:
        self.show(f"Profile written to {self._name}.\n")

    def _fail(self, error: OSError) -> int:
        self.complain(self._describe(error))
        return 1

    def _describe(self, error: OSError) -> str:
        return f"cannot write {self._name}: {error.strerror}"


def warning_about(profile: ProfileData, output: Output) -> str:
    """One line on what is missing, or nothing. A printed report says itself if it is empty."""
    from fastlsprof._model.data import SAMPLED, SAMPLES_DROPPED, SCOPES, UNMATCHED

    if notes := output.notes_left_over(profile):
        return notes
    if losses := [text for code, text in profile.info.notes if code == SAMPLES_DROPPED]:
        return losses[0] + (" The profile's notes list more losses." if losses[1:] else "")
    misses = [text for code, text in profile.info.notes if code in (UNMATCHED, "unfocused")]
    if output.path and misses:
        return " ".join(misses)
    if profile.info.kind not in (SAMPLED, SCOPES):
        return ""
    from fastlsprof._reports.measures import measure_of  # here, so that a rehearsal imports it

    measure = measure_of(profile.info)
    return "" if profile.tracks or not output.path else f"{measure.nothing}. {measure.advice}"
