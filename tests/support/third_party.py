"""Finding and running the optional tools that `make test WITH=...` installs."""

import importlib
import os
import subprocess
import sys

import pytest

from support import PATIENCE


def asked_for(group):
    return group in os.environ.get("FASTLSPROF_TEST_WITH", "").split()


def need(module):
    """Import a third-party module. Its absence is a failure only where it was asked for."""
    if asked_for("ecosystem"):
        return importlib.import_module(module)
    return pytest.importorskip(module, reason="third-party tool: run `make test WITH=ecosystem`")


def python(*args, **options):
    result = subprocess.run(
        [sys.executable, *args], capture_output=True, text=True, timeout=PATIENCE, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
