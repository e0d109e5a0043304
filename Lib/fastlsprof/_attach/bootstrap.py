"""The script that another process runs for ``attach --exact``. A call of `start` is appended.

Python prints whatever it raises, so it raises nothing. It runs wherever the main thread happens to
be, so it leaves the work, and every import, to a thread of its own.
"""

import _imp
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

SOCKET = "socket"


def start(*arguments: object) -> None:
    try:  # noqa: SIM105
        _unpatched_threads().start_new_thread(_serve, arguments)
    except Exception:
        pass


def _unpatched_threads() -> "ModuleType":
    """A copy of _thread, since gevent and eventlet make the imported one start greenlets."""
    threads = _imp.create_builtin(sys.modules["_thread"].__spec__)  # type: ignore[arg-type]
    _imp.exec_builtin(threads)
    return threads


def _serve(
    folder: str, package: str, version: str, duration: float | None, options: object
) -> None:
    try:
        import _signal  # type: ignore[import-not-found]
        import _socket

        # Signals are for the program's own threads.
        _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
        link = _socket.socket(_socket.AF_UNIX)
    except Exception:
        return
    try:
        try:
            link.connect(f"{folder}/{SOCKET}")  # fails if nobody waits for us any more
        finally:
            for name in os.listdir(folder):
                os.unlink(f"{folder}/{name}")
            os.rmdir(folder)
        try:
            _load(package, version)
            sys.modules["fastlsprof"]._load("fastlsprof._attach.agent").serve(
                link, duration, options
            )
        except Exception as error:
            reason = " ".join(str(error).split()) or type(error).__name__
            link.sendall(f"{reason}\n".encode(errors="replace"), _socket.MSG_NOSIGNAL)
    except Exception:
        pass
    finally:
        link.close()


def _load(package: str, version: str) -> None:
    """Import the attaching process's copy of fastlsprof, unless that version is loaded here."""
    if "fastlsprof" in sys.modules:
        if (found := getattr(sys.modules["fastlsprof"], "__version__", "?")) != version:
            raise ImportError(f"it has imported fastlsprof {found}: attach with that version")
        return
    from importlib.util import module_from_spec, spec_from_file_location

    spec = spec_from_file_location("fastlsprof", f"{package}/__init__.py")
    assert spec is not None and spec.loader is not None
    module = sys.modules["fastlsprof"] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        for name in [name for name in sys.modules.copy() if name.split(".")[0] == "fastlsprof"]:
            del sys.modules[name]
        advice = "install fastlsprof where that process can read it, with the same Python"
        raise ImportError(f"it cannot load {package} ({error}): {advice}") from None
