"""The option ``pytest --fastlsprof[=FILE]``.

pytest imports this module in every run, so it stands outside the package, and loads the rest of
the plugin (fastlsprof._integrations.pytest) only when asked. For the same reason it must work
with any version of pytest, even one that lacks the names in its annotations.
"""

from __future__ import annotations

from weakref import WeakKeyDictionary

import pytest

FLAG = "--fastlsprof"
_arguments: WeakKeyDictionary[pytest.Config, list[str]] = WeakKeyDictionary()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("fastlsprof").addoption(
        FLAG,
        nargs="?",
        const="",
        metavar="FILE",
        help="Profile the tests, and print a summary. With =FILE, write that file instead; its "
        "suffix picks the format: .html, .speedscope.json, .folded, .pb.gz, or else pstats.",
    )


def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> None:
    """Keep a bare flag from taking the test path after it for its FILE."""
    if FLAG in args:
        args[:] = [f"{FLAG}=" if argument == FLAG else argument for argument in args]
        # The first conftest files are looked for along these paths.
        early_config.known_args_namespace.file_or_dir = parser.parse_known_args(args).file_or_dir
    _arguments[early_config] = args


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "no_fastlsprof: leave this test out of --fastlsprof.")
    file = config.getoption(FLAG)
    if file is None:
        return
    if file and not hasattr(config, "workerinput"):  # xdist's controller has checked already
        # The hook above does not see into an @file, nor run if a conftest loads this plugin.
        if f"{FLAG}={file}" not in _arguments.get(config, config.invocation_params.args):
            raise pytest.UsageError(f"put {FLAG} last, or write {FLAG}=FILE on the command line")
        if file.lower().endswith((".py", ".pyw")):
            raise pytest.UsageError(f"{FLAG}: will not write a profile to {file!r}, a Python file")

    from fastlsprof._integrations.pytest import ProfiledRun

    config.pluginmanager.register(ProfiledRun(config, file or None), "fastlsprof-run")
