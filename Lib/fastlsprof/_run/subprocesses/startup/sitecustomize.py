"""Run by each Python that starts under --subprocesses, since this folder leads its PYTHONPATH.

That may be any version of Python, so the syntax here is old, and nothing may fail aloud.
"""

import os
import sys

_HERE = os.path.dirname(__file__)
_THIS_MODULE = sys.modules.get(__name__)  # Python 2 empties a module that nothing refers to.


def _follow(folder):  # type: ignore[no-untyped-def]
    if not getattr(sys.modules.get("_thread"), "_is_main_interpreter", lambda: True)():
        return
    before = set(sys.modules)
    try:
        # The very copy that the parent runs, even in an environment that has none or another.
        sys.path.insert(0, os.path.normpath(os.path.join(_HERE, *[os.pardir] * 4)))
        try:
            __import__("fastlsprof")
        finally:
            del sys.path[0]
        from fastlsprof._os.lifecycle import own_work
        from fastlsprof._os.modules import PrivateImports, load

        with PrivateImports() as imports:
            child = load("fastlsprof._run.subprocesses.child")
            run = child.prepare(folder, imports)
        if run is not None:
            own_work(child.start, run)
    except Exception:
        for name in set(sys.modules) - before:
            if name.partition(".")[0] == "fastlsprof":
                del sys.modules[name]
        try:
            with open(os.path.join(folder, "0-" + str(os.getpid()) + ".no-import"), "w") as file:
                script = os.path.basename(getattr(sys, "argv", [""])[0])
                file.write("" if script.startswith("-") else script)
        except Exception:
            pass  # The parent has ended, and counts no more missed children.


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if entry != _HERE]
    sys.path_importer_cache.pop(_HERE, None)
    del sys.modules[__name__]
    try:
        # The one that this file hides. If there is none, `site` expects just this ImportError.
        __import__(__name__)
    finally:
        if os.path.isdir(os.environ.get("FASTLSPROF_SPOOL", "")):
            _follow(os.environ["FASTLSPROF_SPOOL"])  # type: ignore[no-untyped-call]
