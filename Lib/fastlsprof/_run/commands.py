"""Finding an installed command by its name, such as pytest."""

import os
import shutil
import sys
import sysconfig
from typing import NamedTuple


class Command(NamedTuple):
    path: str  # its script, or where that would be
    launcher: str = ""  # the source to run instead, where the script is not Python or is missing


def find_command(name: str) -> Command | None:
    """Raises ValueError, with the cause, for a command that this interpreter cannot run."""
    path = os.path.join(sysconfig.get_path("scripts"), name)
    if _is_this_python(_interpreter_of(path)):
        return Command(path)
    from importlib.metadata import entry_points

    for point in entry_points(group="console_scripts", name=name.removesuffix(".exe")):
        start = f"from {point.module} import {(point.attr or '').partition('.')[0]}"
        return Command(path, f"import sys\n{start}\nsys.exit({point.attr}())\n")
    if (found := shutil.which(name)) is None:
        return None
    interpreter = _interpreter_of(found)
    if _is_this_python(interpreter):
        return Command(found)
    if os.path.basename(interpreter).startswith(("python", "pypy")):
        raise ValueError(
            f"{found} belongs to another environment, that of {interpreter};"
            " install fastlsprof there, or give the script's path to run it in this one"
        )
    raise ValueError(
        f"{found} is not a Python script, and no package of {sys.executable} has that command"
    )


def _interpreter_of(script: str) -> str:
    """The program that its #! line names, or nothing."""
    try:
        with open(script, "rb") as file:
            line = file.readline(4096)
    except OSError:
        return ""
    words = os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []
    if words and os.path.basename(words[0]) == "env":
        words = [shutil.which(w) or w for w in words[1:] if w[0] != "-" and "=" not in w]
    return words[0] if words else ""


def _is_this_python(path: str) -> bool:
    """Virtual environments link to one executable, so its folder counts too."""
    pairs = (path, sys.executable), (os.path.dirname(path), os.path.dirname(sys.executable))
    return os.path.isabs(path) and all(os.path.realpath(a) == os.path.realpath(b) for a, b in pairs)
