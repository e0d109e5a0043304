"""Logging what went wrong, which may go wrong again at every request."""

import logging
import math
import time
from contextlib import suppress
from dataclasses import dataclass

QUIET_SECONDS = 60.0


@dataclass
class _Counts:
    count: int = 0
    logged_count: int = 0
    logged_at: float = -math.inf


class ThrottledLog:
    """Each kind is logged at once, and then at most once a minute, with its count."""

    def __init__(self) -> None:
        self._counts: dict[str, _Counts] = {}

    def report(self, text: str, error: BaseException | None = None, count: int = 1) -> None:
        counts = self._counts.setdefault(text, _Counts())
        counts.count += count
        if time.monotonic() - counts.logged_at >= QUIET_SECONDS:
            _log(text, counts, error)

    def flush(self) -> None:
        for text, counts in list(self._counts.items()):
            if counts.count > counts.logged_count:
                _log(text, counts, None)


def _log(text: str, counts: _Counts, error: BaseException | None) -> None:
    counts.logged_count, counts.logged_at = counts.count, time.monotonic()
    # Asked for this late, as configuring the logging disables the loggers that exist by then.
    logger = logging.getLogger("fastlsprof")
    with suppress(Exception):  # a handler of the program's may raise
        logger.warning("fastlsprof: %s (%d so far)", text, counts.count, exc_info=error)
