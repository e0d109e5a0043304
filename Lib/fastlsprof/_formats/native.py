"""The native file: an ordinary pstats file, followed by our trailer."""

import marshal

from .._recording import Recording
from . import pstats_table, trailer
from .checks import BadFile


def encode(recording: Recording) -> bytes:
    return trailer.append(marshal.dumps(pstats_table.from_part(recording._whole)), recording)


def decode(data: bytes) -> tuple[Recording, str | None]:
    """Return the recording and, if only its pstats part could be read, what became of the rest."""
    try:
        return trailer.decode(data), None
    except trailer.TooNew:
        raise
    except BadFile as error:
        damage = str(error)
    recording, size = pstats_table.decode(data)
    if trailer.speaks_of_samples(data[size : size + trailer.MAX_HEADER]):
        recording = pstats_table.as_samples(recording)
    return recording, damage if size < len(data) else None
