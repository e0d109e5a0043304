"""Small libraries, compiled for the tests of C frames and of symbols."""

import shutil
import subprocess

import pytest


def compile_library(path, source, *flags):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    options = ["-shared", "-fPIC", "-O1", "-fno-inline", "-fno-optimize-sibling-calls", *flags]
    subprocess.run(["cc", *options, "-o", path, "-x", "c", "-"], input=source.encode(), check=True)
    return str(path)
