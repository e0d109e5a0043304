"""A folder of the newest profiles, which any number of processes may share."""

import os
import re
from contextlib import suppress
from datetime import UTC, datetime

from fastlsprof._os.files import AnyPath
from fastlsprof._recording import Recording

_OUR_NAME = re.compile(r"request-\d{8}T\d{6}\.\d{6}Z-\d+ms-[0-9a-f]{8}\.prof", re.ASCII)
# Another worker was quicker; or on Windows someone has the file open, and it goes at a later time.
_HARMLESS = (FileNotFoundError, PermissionError) if os.name == "nt" else (FileNotFoundError,)


class ProfileFolder:
    def __init__(self, path: AnyPath, keep: int) -> None:
        self._path = os.path.abspath(os.fsdecode(path))  # a server may change its directory
        self._keep = keep

    def add(self, recording: Recording, ended: float, latency: float) -> None:
        """Names sort by when the request ended, and hold nothing that a client sent."""
        when = datetime.fromtimestamp(ended, UTC)
        name = f"request-{when:%Y%m%dT%H%M%S.%f}Z-{latency * 1e3:.0f}ms-{os.urandom(4).hex()}.prof"
        os.makedirs(self._path, exist_ok=True)
        recording.save(os.path.join(self._path, name))
        for old in sorted(filter(_OUR_NAME.fullmatch, os.listdir(self._path)))[: -self._keep]:
            with suppress(*_HARMLESS):
                os.unlink(os.path.join(self._path, old))
