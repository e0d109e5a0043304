"""A short slice of each stress scenario. `make stress` runs them in full."""

import subprocess
import sys

import pytest

import stress
from support.emulation import THINNING, needs_true_memory

SCENARIOS = [
    pytest.param(name, marks=needs_true_memory if name == "soak" else ())
    for name in stress.scenarios()
    if name != "races"  # it rebuilds the extension
]


@pytest.mark.skipif(sys.platform != "linux", reason="the scenarios are written for Linux")
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_slice(scenario):
    child = subprocess.run(
        [sys.executable, "-m", "stress", f"--length={0.02 / THINNING}", scenario],
        env=stress.child_environment(),
        capture_output=True,
        text=True,
    )
    assert (child.returncode, child.stderr) == (0, ""), child.stderr
    _, verdict, detail = child.stdout.strip().split(": ", 2)
    if verdict == "skipped":
        pytest.skip(detail)
    assert verdict == "ok"
