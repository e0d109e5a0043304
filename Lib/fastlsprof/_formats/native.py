"""Writing the native file: an ordinary pstats file, followed by our trailer."""

from fastlsprof import _core
from fastlsprof._model.data import ProfileData

from . import trailer


def encode(profile: ProfileData) -> bytes:
    return trailer.append(pstats_table(profile), profile)


def pstats_table(profile: ProfileData) -> bytes:
    """Marshalled. Functions that share a label are added up."""
    _, functions, edges, *_ = profile.whole
    labels = tuple([symbol[1:4] for symbol in functions.symbol])
    return _core.marshal_pstats(labels, functions[1:5], edges)
