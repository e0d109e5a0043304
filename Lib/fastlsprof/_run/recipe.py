"""How to make a recorder, in a form that can be sent to another process."""

from __future__ import annotations

from fastlsprof._profile import Profile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fastlsprof._recording import Recording
    from fastlsprof._run import Recorder


class Recipe:
    """The name of a recorder in the package, and keywords for it that JSON can hold."""

    def __init__(self, kind: str, keywords: dict[str, Any]) -> None:
        self.kind, self.keywords = kind, keywords

    def make(self) -> Recorder:
        """Raises ValueError for keywords that the recorder refuses."""
        try:
            if self.kind == "Sampler":
                from fastlsprof._sampler import Sampler

                return Sampler(**self.keywords)
            if self.kind == "Scopes":
                from fastlsprof._scopes import Scopes

                return Scopes(**self.keywords)
            return Profile(**self.keywords)
        except OverflowError:
            raise ValueError("option --max-nodes: the number is too large") from None
        except NotImplementedError as error:
            raise ValueError(str(error)) from None


def recording_of(recorder: Recorder) -> Recording:
    """What a recorder has seen of the program, and not of us."""
    if type(recorder).__name__ != "Sampler":  # which is too slow to import for the comparison
        return recorder.recording()
    from fastlsprof._run.sampling import samples_of_program

    return samples_of_program(recorder)
