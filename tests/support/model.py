"""Between the model and the Recording that users hold."""

from fastlsprof import Recording
from fastlsprof._model.data import ProfileData
from fastlsprof._model.merge import merge


def recording_of(tracks, info):
    return Recording(ProfileData(tracks, info))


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
