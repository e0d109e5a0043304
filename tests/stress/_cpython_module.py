"""Run one module of CPython's tests under a profiler: PROFILER MODULE RESULT_FILE."""

import cProfile
import importlib
import json
import sys
import unittest
from pathlib import Path

import fastlsprof

PROFILERS = {
    "cProfile": cProfile.Profile,
    "default": fastlsprof.Profile,
    "everything": lambda: fastlsprof.Profile(threads="all", tree=True, awaits=True),
}


def main(profiler, module, result_file):
    from test import support

    support.use_resources = {}  # no network, and nothing else that tests must ask for
    support.verbose = 0
    result = unittest.TestResult()
    profile = PROFILERS[profiler]()
    with profile:
        tests = importlib.import_module(f"test.test_{module}")
        unittest.defaultTestLoader.loadTestsFromModule(tests).run(result)
    assert profile.getstats()
    if profiler != "cProfile":
        from ._invariants import check_recording

        check_recording(profile.recording())
    failed = [getattr(test, "test_case", test).id() for test, _ in result.failures + result.errors]
    Path(result_file).write_text(json.dumps({"run": result.testsRun, "failed": failed}))


if __name__ == "__main__":
    main(*sys.argv[1:])
