"""pytest --strict-skips: a test that skips is a failure, unless that was to be expected.

A skip is expected if a `skipif` mark declares it, which is for conditions on the version and the
platform, or if `expected_reasons` has it for this run.
"""

import os
import platform
import re
import sys
import sysconfig

import pytest

from support.third_party import asked_for


def expected_reasons():
    """Patterns for the reasons that a test may give as it runs."""
    free_threaded = sysconfig.get_config_var("Py_GIL_DISABLED")
    conditions = {
        r"WITH=ecosystem|could not import '(gevent|numpy)'": not asked_for("ecosystem"),
        r"WITH=browser": not asked_for("browser"),
        r"comes without its tests": not asked_for("cpython"),
        r"no shared libpython": sys.version_info >= (3, 15),  # conda-forge leaves it out
        r"C frames need Linux .* on x86-64": platform.machine() != "x86_64",
        r"reused no ident": sys.platform != "linux",
        # AddressSanitizer holds freed memory back, and free threading frees code late.
        r"used no address twice": "ASAN_OPTIONS" in os.environ or free_threaded,
    }
    return [pattern for pattern, holds in conditions.items() if holds]


def judged(report, node):
    if not (node.config.getoption("strict_skips") and report.skipped):
        return report
    if hasattr(report, "wasxfail"):  # pytest counts an expected failure as a skip
        return report
    reason = report.longrepr[2].removeprefix("Skipped: ")
    declared = any(mark.kwargs.get("reason") == reason for mark in node.iter_markers("skipif"))
    if not declared and not any(re.search(pattern, reason) for pattern in expected_reasons()):
        report.outcome = "failed"
        report.longrepr = f"Unexpected skip: {reason}\ntests/support/skips.py has the rule."
    return report


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true", help="fail on an unexpected skip")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return judged((yield), item)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return judged((yield), collector)
