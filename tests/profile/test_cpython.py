"""CPython's own tests of cProfile pass with fastlsprof in its place."""

import importlib.util

import pytest

from support.third_party import python

# `_lsprof` stays itself: the one test that uses it directly has disable() stop another profiler.
# The widths of columns are left out, as the row for our disable() has a longer name.
PROGRAM = """
import re, sys, unittest, fastlsprof
sys.modules["cProfile"] = fastlsprof
from test.test_cprofile import CProfileTest

def squeezed(text): return re.sub(" +", " ", text)

class Tests(CProfileTest):
    def get_expected_output(self):
        return {name: squeezed(text) for name, text in super().get_expected_output().items()}

    def do_profiling(self):
        ticks, *tables = super().do_profiling()
        return [ticks, *map(squeezed, tables)]

assert (Tests.profilermodule, Tests.profilerclass) == (fastlsprof, fastlsprof.Profile)
result = unittest.main(defaultTest="Tests", exit=False).result
assert result.wasSuccessful() and result.testsRun and not result.skipped
"""


def test_the_tests_of_cprofile_pass(tmp_path):
    if not (importlib.util.find_spec("test") and importlib.util.find_spec("test.test_cprofile")):
        pytest.skip("this Python comes without its tests (Debian: libpython3.X-testsuite)")
    python("-c", PROGRAM, cwd=tmp_path)
