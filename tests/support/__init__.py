"""What the profiler's tests share: a fake clock, views of a profile, and child interpreters."""

import os
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import pytest

import fastlsprof

HAS_MONITORING = sys.version_info >= (3, 12)
HOOKS = ["setprofile", "monitoring"] if HAS_MONITORING else ["setprofile"]
PROFILER_ID = 2
PATIENCE = 60  # seconds; only a hung test waits this long

DISABLE = "<method 'disable' of 'fastlsprof.Profiler' objects>"
LEN = "<built-in method builtins.len>"
APPEND = "<method 'append' of 'list' objects>"

needs_monitoring = pytest.mark.skipif(not HAS_MONITORING, reason="needs sys.monitoring")


class Clock:
    """A timer that moves by `step` at each read, and by `clock.now += n`, which is not a call."""

    def __init__(self, step=0):
        self.now = 0
        self.step = step
        self.reads = 0

    def __call__(self):
        self.reads += 1
        self.now += self.step
        return self.now


def leaf():
    pass


def branch():
    leaf()
    len("")


def name_of(code):
    return code if isinstance(code, str) else code.co_name


def rows(profile):
    entries = profile.getstats()
    by_name = {name_of(entry.code): entry for entry in entries}
    assert len(by_name) == len(entries), "two rows share a name"
    return by_name


def counts(profile):
    """Calls by function name, without the row of disable()."""
    calls = {}
    for entry in profile.getstats():
        name = name_of(entry.code)
        calls[name] = calls.get(name, 0) + entry.callcount
    calls.pop(DISABLE, None)
    return calls


def edges(profile):
    """Calls by (caller, callee)."""
    return {
        (name_of(entry.code), name_of(callee.code)): callee.callcount
        for entry in profile.getstats()
        for callee in entry.calls or ()
    }


def stats_by_name(profile):
    profile.create_stats()
    return {
        key[2]: (*row[:4], {caller[2]: edge for caller, edge in row[4].items()})
        for key, row in profile.stats.items()
    }


def installed_hooks():
    hooks = {"setprofile": sys.getprofile()}
    if HAS_MONITORING:
        hooks["monitoring"] = sys.monitoring.get_tool(PROFILER_ID)
    return {name: holder for name, holder in hooks.items() if holder is not None}


def remove_hooks():
    sys.setprofile(None)
    if HAS_MONITORING and sys.monitoring.get_tool(PROFILER_ID) is not None:
        sys.monitoring.set_events(PROFILER_ID, 0)
        sys.monitoring.free_tool_id(PROFILER_ID)


def in_threads(*functions):
    """Run the functions at once, a thread each, and raise the first error among them."""
    errors = []

    def guarded(function):
        try:
            function()
        except BaseException as error:
            errors.append(error)

    threads = [threading.Thread(target=guarded, args=[f], daemon=True) for f in functions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(PATIENCE)
        assert not thread.is_alive()
    if errors:
        raise errors[0]


PRELUDE = """\
import functools, gc, os, sys, fastlsprof
Profile = functools.partial(fastlsprof.Profile, hook={hook!r})
def leaf(): pass
def counts(p): return {{getattr(e.code, "co_name", e.code): e.callcount for e in p.getstats()}}
"""


# More source for a child, which has set ISOLATED and PRELUDE. It uses the private modules,
# as only 3.14 and later have a public one.
INTERPRETERS = """
if sys.version_info >= (3, 13):
    import _interpreters as interpreters
    def create(): return interpreters.create("isolated" if ISOLATED else "legacy")
else:
    import _xxsubinterpreters as interpreters
    def create(): return interpreters.create(isolated=ISOLATED)
def run(interpreter, source):
    failure = interpreters.run_string(interpreter, PRELUDE + source + "\\nsys.stdout.flush()")
    assert failure is None, failure
"""


def run_isolated(source, hook=None, **environment):
    """Run PRELUDE and `source` in a child with the debug allocator, and return what it printed.

    The child must end with status 0 and a silent stderr.
    """
    package_root = str(Path(fastlsprof.__file__).parent.parent)
    program = PRELUDE.format(hook=hook) + textwrap.dedent(source)
    child = subprocess.run(
        [sys.executable, "-S", "-X", "faulthandler", "-c", program],
        env={"PYTHONMALLOC": "debug", **os.environ, "PYTHONPATH": package_root, **environment},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (child.returncode, child.stderr) == (0, "")
    return child.stdout.strip()
