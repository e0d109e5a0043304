"""`open`, `os` and their kin, as they were when fastlsprof was imported.

A program may end with any of their functions mocked, or with a fake file system in place. The code
that reads out and writes a profile imports them from here, and so still reaches the real system.
"""

import builtins
import genericpath
import os as _os
import posixpath as _posixpath
import site as _site
import sys
import time as _time

__all__ = ["open", "os", "posixpath", "site", "time"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    import posixpath
    import site
    import time
    from builtins import open  # noqa: UP029
    from types import ModuleType
    from typing import Any


def _copies(*modules: "ModuleType") -> "list[Any]":
    """Copy modules so that their functions call the copies, as os.path.exists calls os.stat.

    The copies are plain namespaces, since pyfakefs replaces modules wherever they were imported.
    """
    namespace: Any = type(sys.implementation)
    function: Any = type(_copies)
    copies = {id(module): namespace() for module in modules}
    for module in modules:
        for name, value in vars(module).copy().items():
            vars(copies[id(module)])[name] = copies.get(id(value), value)
    homes = {id(vars(module)): vars(copies[id(module)]) for module in modules}
    for names in homes.values():
        for name, old in [*names.items()]:
            if type(old) is function and (home := homes.get(id(old.__globals__))):
                names[name] = function(old.__code__, home, name, old.__defaults__, old.__closure__)
                names[name].__kwdefaults__ = old.__kwdefaults__
    return [*copies.values()]


if not TYPE_CHECKING:
    os, posixpath, site, time, *_ = _copies(_os, _posixpath, _site, _time, _os.path, genericpath)
    open = staticmethod(builtins.open)  # pyfakefs would replace the bare function here too.
