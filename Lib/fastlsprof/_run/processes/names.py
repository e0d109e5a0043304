"""Naming threads after their process, which keeps them apart in a merge."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fastlsprof._recording import Recording

FIRST_PROCESS = "MainProcess"  # as multiprocessing calls it


def in_process(recording: Recording, process: str) -> Recording:
    parts = (part._replace(name=f"{process}: {part.name}") for part in recording._parts)
    return type(recording)(parts, recording._info)


def process_name() -> str:
    return f"{_worker_name() or _program_name()} (pid {os.getpid()})"


def _worker_name() -> str | None:
    module = sys.modules.get("multiprocessing.process")
    name = getattr(getattr(module, "_current_process", None), "name", None)
    return None if name == FIRST_PROCESS else name


def _program_name() -> str:
    """Without its arguments, which may hold secrets."""
    spec = getattr(sys.modules.get("__main__"), "__spec__", None)
    if spec is not None and spec.name != "__main__":
        return str(spec.name).removesuffix(".__main__")
    script = os.path.basename(sys.argv[0]) if sys.argv else ""
    return "python" if script in ("", "-", "-c", "-m") else script
