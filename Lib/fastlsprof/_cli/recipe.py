"""How to make a recorder, in a form that can be sent to another process."""

from __future__ import annotations

import fastlsprof

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Protocol

    class Recorder(Protocol):
        def enable(self) -> None: ...
        def disable(self) -> None: ...
        def clear(self) -> None: ...
        def recording(self) -> fastlsprof.Recording: ...


class Recipe:
    """The name of a recorder in the package, and keywords for it that JSON can hold."""

    def __init__(self, kind: str, keywords: dict[str, Any]) -> None:
        self.kind, self.keywords = kind, keywords

    def make(self) -> Recorder:
        """Raises ValueError for keywords that the recorder refuses."""
        try:
            recorder: Recorder = getattr(fastlsprof, self.kind)(**self.keywords)
        except OverflowError:
            raise ValueError("option --max-nodes: the number is too large") from None
        except NotImplementedError as error:
            raise ValueError(str(error)) from None
        return recorder


def recording_of(recorder: Recorder) -> fastlsprof.Recording:
    """What a recorder has seen of the program, and not of us."""
    if isinstance(recorder, (fastlsprof.Profile, fastlsprof.Scopes)):
        return recorder.recording()
    from fastlsprof._cli.sampling import samples_of_program

    return samples_of_program(recorder)
