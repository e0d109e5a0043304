import compileall
import functools
import gc
import sys

import pytest

import fastlsprof

pytest.register_assert_rewrite("support")
pytest_plugins = ["support.emulation", "support.skips"]

from support import HOOKS, Clock, installed_hooks, remove_hooks  # noqa: E402
from support.command_line import Folder  # noqa: E402


@pytest.fixture(autouse=True, scope="session")
def _the_package_is_compiled():
    """As by an install. Under PYTHONDONTWRITEBYTECODE, each child would compile it again."""
    compileall.compile_dir(fastlsprof.__path__[0], quiet=2)


@pytest.fixture(autouse=True)
def _no_hook_is_left_installed():
    assert installed_hooks() == {}
    yield
    left = installed_hooks()
    remove_hooks()  # one failure must not spread to the tests after it
    assert left == {}


@pytest.fixture(autouse=True)
def _the_collector_is_off():
    """Its callbacks, such as Hypothesis's, and earlier tests' finalizers would add rows."""
    gc.disable()
    yield
    gc.enable()


@pytest.fixture(params=HOOKS)
def hook(request):
    return request.param


@pytest.fixture
def new_profile(hook):
    return functools.partial(fastlsprof.Profile, hook=hook)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def unraisable(monkeypatch):
    """The reports that reach sys.unraisablehook."""
    reports = []
    monkeypatch.setattr(sys, "unraisablehook", reports.append)
    return reports


@pytest.fixture
def finalisers_may_raise(monkeypatch):
    """For generated programs, whose generators may raise as they are closed."""
    monkeypatch.setattr(sys, "unraisablehook", id)  # a builtin, so that it adds no row
    yield
    gc.collect()
