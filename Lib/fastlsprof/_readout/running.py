"""Noticing that lines are missing, because their code was running before recording began."""

from fastlsprof._model.data import ProfileData
from fastlsprof._model.selection import OUR_PACKAGE
from fastlsprof._model.symbols import AWAIT, GARBAGE_COLLECTION, OVERHEAD, Symbol
from fastlsprof._model.tables import Track

RUNNING = (
    "Code that was already running when recording began, such as the body of a with block, has no"
    " lines. The functions that it goes on to call have them."
)


def with_running_noted(profile: ProfileData) -> ProfileData:
    """No note for a block that merely calls own functions, which is the way to use one."""
    tracks = [track for track in profile.tracks if track.hits]
    has_hits = any(track.hits and track.hits.function for track in tracks)
    if has_hits and not any(map(_has_stray_calls, tracks)):
        return profile
    return profile.noted("running", RUNNING)


def _has_stray_calls(track: Track) -> bool:
    """A library's function is recorded only if own code calls it, so it should be on some line."""
    assert track.hits is not None and track.line_calls is not None
    strays = dict(enumerate(track.functions.calls))
    for callee, calls in zip(track.line_calls.callee, track.line_calls.calls, strict=True):
        strays[callee] -= calls
    own = set(track.hits.function)
    return any(
        calls > 0 and row not in own and not _is_ours(track.functions.symbol[row])
        for row, calls in strays.items()
    )


def _is_ours(symbol: Symbol) -> bool:
    return (
        symbol in (AWAIT, GARBAGE_COLLECTION, OVERHEAD)
        or symbol.file.startswith(OUR_PACKAGE.path)
        or "fastlsprof." in symbol.name
    )
