"""Mistakes and failures that the subcommands have in common."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from fastlsprof._model.names import clean
from fastlsprof._output import OUTPUTS
from fastlsprof._run.config import Config


@contextmanager
def errors_in_one_line() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, NotImplementedError, MemoryError) as error:
        raise SystemExit(f"fastlsprof: {clean(str(error)) or 'out of memory'}") from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None


def check_not_binary(config: Config) -> None:
    if config.format and not config.path and OUTPUTS[config.format].is_binary and os.isatty(1):
        advice = "add -o FILE, or redirect the output"
        raise ValueError(f"{config.format} is a binary format: {advice}")


def pid_among(words: list[str]) -> int:
    if len(words) != 1 or not words[0].isdecimal() or not 0 < int(words[0]) < 2**31:
        raise ValueError("give the id of one process")
    return int(words[0])
