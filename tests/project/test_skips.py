"""--strict-skips, in real pytest runs."""

import re
import subprocess
import sys

import pytest

from stress import child_environment

TESTS = """
import unittest, pytest

@pytest.fixture
def tool(): pytest.skip("no tool")

@pytest.mark.skipif(True, reason="another version")
def test_declared(): pass

@pytest.mark.skipif(False, reason="another version")
def test_other_than_declared(): pytest.skip("something else")

@pytest.mark.skip(reason="broken")
def test_switched_off(): pass

@pytest.mark.xfail
def test_known_fault(): assert False

def test_fixture(tool): pass
def test_import(): pytest.importorskip("no_such_module")
def test_optional(): pytest.skip("run `make test WITH=browser`")

class Case(unittest.TestCase):
    def test_unittest(self): self.skipTest("no reason")
"""
UNEXPECTED = {"other_than_declared", "switched_off", "fixture", "import", "unittest", "module"}


@pytest.mark.parametrize(
    ("options", "groups", "failures"),
    [
        ([], "browser", set()),
        (["--strict-skips"], "ecosystem", UNEXPECTED),
        (["--strict-skips"], "ecosystem browser", UNEXPECTED | {"optional"}),
    ],
)
def test_only_unexpected_skips_fail(tmp_path, options, groups, failures):
    (tmp_path / "test_each.py").write_text(TESTS)
    (tmp_path / "test_module.py").write_text("import pytest; pytest.importorskip('no_such_module')")
    command = [sys.executable, "-m", "pytest", "-psupport.skips", "--continue-on-collection-errors"]
    child = subprocess.run(
        [*command, *options],
        cwd=tmp_path,
        env=child_environment()
        | {"FASTLSPROF_TEST_WITH": groups, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    failed = re.findall(r"^(?:FAILED|ERROR) (?:\S+::)?test_(\w+)", child.stdout, re.MULTILINE)
    assert set(failed) == failures, child.stdout
    assert child.returncode == bool(failures)
