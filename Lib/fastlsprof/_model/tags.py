"""Choosing the tracks that were recorded under some tags."""

from collections.abc import Collection, Iterable

from .data import ProfileData
from .focus import share
from .tables import Track

Tag = tuple[str, str]


def spelled(tags: Iterable[Tag]) -> str:
    return ", ".join(f"{key}={value}" for key, value in tags)


def tagged(profile: ProfileData, tags: Collection[Tag]) -> ProfileData:
    """The part that has all of them."""
    if not tags:
        return profile
    tracks = (track for track in profile.all_tracks if set(tags) <= set(track.tags))
    part = ProfileData(tracks, profile.info, profile.name)
    amount = share(part.total_time, profile.total_time)
    return part.noted("tagged", f"Only what is tagged {spelled(tags)} is shown: {amount}.")


def each_tag(profile: ProfileData) -> dict[Tag, ProfileData]:
    """The part that has each tag, and is named after it. The heaviest come first."""
    tracks: dict[Tag, list[Track]] = {}
    for track in profile.tracks:
        for tag in track.tags:
            tracks.setdefault(tag, []).append(track)
    parts = {tag: ProfileData(same, profile.info, spelled([tag])) for tag, same in tracks.items()}
    return dict(sorted(parts.items(), key=lambda item: (-item[1].total_time, item[0])))
