"""CPython's own tests, profiled: no crash, and no failure that cProfile does not also cause."""

import importlib.util
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from . import Unavailable, child_environment, scaled

# None of these uses the network.
MODULES = """
    abc asyncgen bisect builtin call class code collections context contextlib contextlib_async
    copy coroutines dataclasses decorators deque descr dict enum except_star exception_group
    exceptions finalization fork1 frame funcattrs functools gc generators genexps grammar heapq
    iter list operator patma property queue raise re richcmp scope sort super sys sys_setprofile
    sys_settrace thread threading threading_local traceback types typing weakref weakset with
    yield_from
"""


def outcome(profiler, module):
    """Return the number of tests that ran, and the names of those that failed."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "result.json")
        arguments = ["-Xfaulthandler", "-m", "stress._cpython_module", profiler, module, file]
        child = subprocess.run(
            [sys.executable, *arguments],
            cwd=folder,
            env=child_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=300,
        )
        if child.returncode:
            complaint = child.stderr.decode(errors="replace")[-2000:]
            return 0, {f"test_{module} ended with status {child.returncode}:\n{complaint}"}
        result = json.loads(file.read_text())
    return result["run"], set(result["failed"])


def run(seed, length):
    if not importlib.util.find_spec("test") or not importlib.util.find_spec("test.test_abc"):
        raise Unavailable("this Python comes without its tests (Debian: libpython3.X-testsuite)")
    rng = random.Random(seed)
    modules = MODULES.split()
    rng.shuffle(modules)
    modules = modules[: scaled(len(modules), length)]
    total, shared, faults = 0, 0, []
    for module in modules:
        profiler = rng.choice(["default", "everything"])
        count, failed = outcome(profiler, module)
        excused = outcome("cProfile", module)[1] if failed else set()
        total += count
        shared += len(failed & excused)
        faults += [f"{profiler}: {name}" for name in sorted(failed - excused)]
    summary = f"{total:,} tests in {len(modules)} modules; {shared} fail under cProfile too"
    assert not faults, "\n".join([f"{summary}, and these do not:", *faults])
    return summary
