"""Writing the native file: an ordinary pstats file, followed by our trailer."""

from fastlsprof import _core
from fastlsprof._model.data import ProfileData

from . import trailer
from .checks import BadFile, check_ranges


def encode(profile: ProfileData) -> bytes:
    return trailer.append(pstats_table(profile), profile)


def pstats_table(profile: ProfileData) -> bytes:
    """Marshalled. Functions that share a label are added up."""
    _, functions, edges, *_ = profile.whole
    labels = tuple([symbol[1:4] for symbol in functions.symbol])
    return _core.marshal_pstats(labels, functions[1:5], edges)


def warn_unless_loadable(profile: ProfileData) -> None:
    """Call this once the file is written, as a warning may be raised."""
    try:
        check_ranges(profile)
    except BadFile as error:
        import warnings

        text = f"The file was written, and pstats can read it, but load() cannot: {error}."
        warnings.warn(text, RuntimeWarning, stacklevel=3)
