"""The options that leave something out of a result, and the order in which they do."""

from fastlsprof._model.data import ProfileData
from fastlsprof._model.focus import focus
from fastlsprof._model.fold import fold
from fastlsprof._model.idle import without_idle
from fastlsprof._model.patterns import NoSuchFunctionError
from fastlsprof._model.selection import MINE, Selection


class Trimming:
    """Raises ValueError for a name that nothing can have."""

    def __init__(
        self,
        *,
        mine: bool = False,
        only: list[str] | None = None,
        no_idle: bool = False,
        focus: str | None = None,
    ) -> None:
        self._chosen = [*[MINE] * mine, *(only or ())]
        if self._chosen:
            Selection(self._chosen, ())
        if focus == "":
            raise ValueError("option --focus: the name is empty")
        self._no_idle, self._focus = no_idle, focus

    def apply(self, profile: ProfileData, *, forgiving: bool = False) -> ProfileData:
        """If *forgiving*, a function that never ran gets a note, and is no error."""
        if self._no_idle:  # first, since folding hides the waits
            profile = without_idle(profile)
        if self._chosen:
            profile = fold(profile, self._chosen)
        try:
            return profile if self._focus is None else focus(profile, self._focus)
        except NoSuchFunctionError as error:
            if not forgiving:
                raise
            return profile.noted("unfocused", f"--focus is ignored, as {error}.")
