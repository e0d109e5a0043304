"""A fast, exact profiler that can stand in for cProfile."""

from . import _core
from ._core import DOUBLE_TIMER_PRECISION as DOUBLE_TIMER_PRECISION
from ._core import Profiler as Profiler
from ._profile import Profile, run, runctx
from ._profile import label as label

__version__ = "0.1.0"

# Exactly cProfile's, so that `from fastlsprof import *` binds no name that it does not.
__all__ = ["Profile", "run", "runctx"]


def main(argv: list[str] | None = None) -> None:
    """Run the command line, on sys.argv unless given other arguments."""
    from ._cli import main

    main(argv)


TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._core import profiler_entry as profiler_entry
    from ._core import profiler_subentry as profiler_subentry
else:

    def __getattr__(name: str) -> object:
        """Make on first use what would slow down the import."""
        if name == "profiler_entry":
            return _core.entry_types()[0]
        if name == "profiler_subentry":
            return _core.entry_types()[1]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
