"""Between the model and the Recording that users hold."""

from fastlsprof import Recording
from fastlsprof._analysis.compare import Comparison
from fastlsprof._analysis.merge import merge
from fastlsprof._model.data import ProfileData
from fastlsprof._model.tables import (
    CALLS_AND_TIMES,
    EdgeTable,
    FunctionTable,
    HitTable,
    LineCallTable,
    SpanTable,
    TreeTable,
)
from fastlsprof._model.tracks import TrackId
from fastlsprof._os.terminal import Style
from fastlsprof._output.diff import text

METRICS_OF = {
    FunctionTable: CALLS_AND_TIMES,
    EdgeTable: CALLS_AND_TIMES,
    TreeTable: ("calls", "self_time", "total_time"),
    HitTable: ("hits", "self_time", "total_time"),
    LineCallTable: ("calls", "total_time"),
    SpanTable: (),
}


def recording_of(tracks, info, timeline=()):
    return Recording(ProfileData(tracks, info, timeline=timeline))


def renamed(track, name, **fields):
    """The same track, or timeline, on another thread."""
    return track._replace(id=TrackId(name, **fields))


def merged(recordings):
    return Recording(merge([recording._data for recording in recordings]))


def notes_of(recording):
    return [note.text for note in recording._data.info.notes]


def paths(node, above=""):
    """The calls and the self time of each path."""
    found = {}
    for child in node.children:
        path = f"{above} {child.function.name}".strip()
        found |= {path: (child.calls, child.self_time)} | paths(child, path)
    return found


def table(kind, *rows):
    """Each row has the keys, and then the metrics that a Profile gives such a table."""
    return kind.from_rows(METRICS_OF[kind], rows)


def render_diff(old, new, limit=None, width=None, color=False):
    return text.render(Comparison(old, new), [], limit, Style(width, color))
