"""Logging what went wrong, which may go wrong again at every request."""

import logging
import math
import time
from contextlib import suppress
from dataclasses import dataclass

QUIET_SECONDS = 60.0


@dataclass
class _Tally:
    count: int = 0
    logged_count: int = 0
    logged_at: float = -math.inf


class Troubles:
    """Each kind is logged at once, and then at most once a minute, with its count."""

    def __init__(self) -> None:
        self._tallies: dict[str, _Tally] = {}

    def report(self, text: str, error: BaseException | None = None, count: int = 1) -> None:
        tally = self._tallies.setdefault(text, _Tally())
        tally.count += count
        if time.monotonic() - tally.logged_at >= QUIET_SECONDS:
            _log(text, tally, error)

    def flush(self) -> None:
        for text, tally in list(self._tallies.items()):
            if tally.count > tally.logged_count:
                _log(text, tally, None)


def _log(text: str, tally: _Tally, error: BaseException | None) -> None:
    tally.logged_count, tally.logged_at = tally.count, time.monotonic()
    # Asked for this late, as configuring the logging disables the loggers that exist by then.
    logger = logging.getLogger("fastlsprof")
    with suppress(Exception):  # a handler of the program's may raise
        logger.warning("fastlsprof: %s (%d so far)", text, tally.count, exc_info=error)
