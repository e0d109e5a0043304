"""A fast, exact profiler that can stand in for cProfile.

PYTEST_DONT_REWRITE
"""
# Without those words pytest warns if a package that has a plugin was imported before it started.

from ._core import DOUBLE_TIMER_PRECISION as DOUBLE_TIMER_PRECISION
from ._core import Profiler as Profiler
from ._core import scope as scope
from ._recorders import callbacks as _callbacks  # noqa: F401
from ._recorders.profile import Profile, run, runctx
from ._version import __version__ as __version__

# Exactly cProfile's, so that `from fastlsprof import *` binds no name that it does not.
__all__ = ["Profile", "run", "runctx"]


def main(argv: list[str] | None = None) -> None:
    """Run the command line, on sys.argv unless given other arguments."""
    from ._cli import main

    main(argv)


def get_include() -> str:
    """Return the folder that holds fastlsprof.h, for a compiler's -I option."""
    import os

    return os.path.join(os.path.dirname(os.path.abspath(__file__)), "include")


def load_ipython_extension(shell: object) -> None:
    """Add the %fastlsprof and %%fastlsprof magics. `%load_ext fastlsprof` calls this."""
    from ._integrations.ipython import register

    register(shell)


TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._model.layers.schema import Schema as Schema
    from ._model.selection import MINE as MINE
    from ._readout.entries import label as label
    from ._readout.entries import profiler_entry as profiler_entry
    from ._readout.entries import profiler_subentry as profiler_subentry
    from ._recorders.sampler import Sampler as Sampler
    from ._recorders.scopes import Scopes as Scopes
    from ._recorders.tag import tag as tag
    from ._recording import Function as Function
    from ._recording import Node as Node
    from ._recording import Recording as Recording
    from ._recording import load as load
    from ._run.continuous import Continuous as Continuous
else:
    _HOMES = {
        "Schema": "_model.layers.schema",
        "MINE": "_model.selection",
        **dict.fromkeys(["label", "profiler_entry", "profiler_subentry"], "_readout.entries"),
        "Sampler": "_recorders.sampler",
        "Scopes": "_recorders.scopes",
        "tag": "_recorders.tag",
        "Continuous": "_run.continuous",
        **dict.fromkeys(["Function", "Node", "Recording", "load"], "_recording"),
    }

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})

    def __getattr__(name: str) -> object:
        """Import on first use what would slow down the import."""
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(__import__(_HOMES[name], globals(), fromlist=[name], level=1), name)
