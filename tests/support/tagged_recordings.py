"""Samples with tags, which last a second each."""

from fastlsprof._model.data import SAMPLED, Info, ProfileData
from fastlsprof._model.origins import Folder
from fastlsprof._model.symbols import Symbol
from fastlsprof._model.tracks import TrackId
from support.sampled_recordings import track_of


def tagged_track(thread, function, samples, **tags):
    stack = tuple((Symbol(name, "/app/shop.py", 1, name), 7) for name in ("serve", function))
    return track_of({stack: samples}, 1.0, thread)._replace(
        id=TrackId(thread, tags=tuple(sorted(tags.items())))
    )


def shop(*others):
    tracks = (
        tagged_track("main", "accept", 1),
        tagged_track("main", "cart", 2, route="/cart", tenant="ann"),
        tagged_track("pool", "pay", 8, route="/pay", tenant="ann"),
        tagged_track("main", "cart", 4, route="/cart", tenant="bob"),
    )
    info = Info(SAMPLED, interval=1.0, folders=(Folder("/app", 0),))
    return ProfileData((*tracks, *others), info)
