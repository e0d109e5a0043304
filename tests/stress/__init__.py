"""Attempts to break the profiler. Each module whose name has no leading underscore is a scenario.

A scenario has run(seed, length), which raises if it finds a fault and otherwise returns a line that
says what it did. A length of 1 is the full run. It has a process to itself.
"""

import os
import pkgutil
import sys
import sysconfig
from pathlib import Path

import fastlsprof

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
HOOKS = ["setprofile", "monitoring"] if sys.version_info >= (3, 12) else ["setprofile"]


class Unavailable(Exception):
    """The scenario needs something that this machine lacks."""


def scenarios():
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    return [name for name in names if not name.startswith("_")]


def scaled(full, length):
    return max(1, round(full * length))


def child_environment():
    roots = [str(Path(file).parent.parent) for file in (fastlsprof.__file__, __file__)]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(roots)}
