"""Writing the native file, and the pstats table that it begins with."""

from _warnings import warn

from fastlsprof import _core
from fastlsprof._model.data import ProfileData
from fastlsprof._output.native import trailer

from .checks import BadFile, check_ranges


def encode(profile: ProfileData) -> bytes:
    return trailer.append(pstats_table(profile), profile)


def pstats_table(profile: ProfileData) -> bytes:
    """The marshalled table that pstats reads. Functions that share a label are added up."""
    functions, edges = profile.whole.functions, profile.whole.edges
    labels = tuple([symbol[1:4] for symbol in functions.symbol])
    own, of_edges = (
        (table.count, table.primitive_count, table.self_time, table.total_time)
        for table in (functions, edges)
    )
    return _core.marshal_pstats(labels, own, (edges.caller, edges.callee, *of_edges))


def warn_unless_loadable(profile: ProfileData) -> None:
    """Call this once the file is written, as a warning may be raised."""
    try:
        check_ranges(profile)
    except BadFile as error:
        text = f"The file was written, and pstats can read it, but load() cannot: {error}."
        warn(text, RuntimeWarning, stacklevel=3)
