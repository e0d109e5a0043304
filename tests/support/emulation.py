"""What differs under qemu-user, for which .ci/cross sets FASTLSPROF_TEST_EMULATOR."""

import itertools
import os

import pytest

EMULATOR = os.environ.get("FASTLSPROF_TEST_EMULATOR", "").split()  # starts a compiled program
FIRST_THREADS = 2 if EMULATOR else 1  # of a new process, as the emulator has one of its own
THINNING = 5 if EMULATOR else 1  # divides repeated work, which takes ten times as long there

needs_true_root = pytest.mark.skipif(
    bool(EMULATOR), reason="the emulator has its own /, so other processes seem to be in containers"
)
needs_true_memory = pytest.mark.skipif(
    bool(EMULATOR), reason="resident memory includes the code that the emulator translates"
)


def pytest_collection_modifyitems(config, items):
    """Thin the cases of each test of the command line, as every one of them starts Python."""
    kept, left_out = [], []
    for (path, _), cases in itertools.groupby(items, lambda item: (item.path, item.location[1])):
        for number, case in enumerate(cases):
            (left_out if path.parent.name == "cli" and number % THINNING else kept).append(case)
    items[:] = kept
    config.hook.pytest_deselected(items=left_out)
