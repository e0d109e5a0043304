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
