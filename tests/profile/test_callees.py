"""Profile(only=...): each thing that included code calls has a row, under its own name."""

import sys
import textwrap
from importlib.util import find_spec

import pytest

import fastlsprof
from support import HAS_MONITORING, Clock, run_isolated
from support.filtered import APP, by_name
from support.model import paths
from support.third_party import need

needs_monitoring = pytest.mark.skipif(not HAS_MONITORING, reason="needs sys.monitoring")

LIBRARY = """
import functools, operator, types
def checked(function):
    @functools.wraps(function)
    def wrapper(*args): clock.now += 1; return function(*args)
    return wrapper
def awaited(function):
    @functools.wraps(function)
    async def wrapper(): return await function()
    return wrapper
class Task:
    def __init__(self, function): functools.update_wrapper(self, function)
    def __call__(self): clock.now += 1; return (lambda: self.__wrapped__())()
class Lazy:
    @property
    def __wrapped__(self): raise SystemExit
    def __getattr__(self, name): raise SystemExit
    def __call__(self): clock.now += 1
class Bound(functools.partial): pass
def endpoint(name):
    def request(): clock.now += 1
    request.__name__ = name
    return request
@checked
def fit(): clock.now += 10
@checked
@checked
def score(depth=0):
    clock.now += 20
    if depth: score(depth - 1)
@Task
def send(): clock.now += 30
@functools.lru_cache
@checked
def lookup(): clock.now += 40
@checked
def rows():
    clock.now += 5; yield
class Model:
    @checked
    def predict(self): clock.now += 50
@types.coroutine
def pause(): yield
@awaited
async def get(): await pause()
@awaited
async def put(): await pause(); await pause()
def ring(): clock.now += 1
ring.__wrapped__ = ring
model, lazy, size = Model(), Lazy(), checked(len)
upload, download = endpoint("upload"), endpoint("download")
"""


def record(source, **options):
    names = {"clock": Clock(), "__name__": "library"}
    exec(compile(LIBRARY, "/installed/library.py", "exec"), names)
    names = {**names, "__name__": "app"}
    exec(compile(textwrap.dedent(source), APP, "exec"), names)
    profile = fastlsprof.Profile(names["clock"], 1.0, only=APP, **options)
    profile.runcall(names["main"])
    return profile.recording()


@pytest.mark.parametrize(
    ("statement", "rows"),
    [
        ("fit(); score(); fit()", {"fit": (2, 22), "score": (1, 22)}),
        ("score(1)", {"score": (1, 44)}),
        ("send()", {"send": (1, 31)}),
        ("lookup(); lookup()", {"lookup": (1, 41)}),
        ("model.predict(); model.predict(*())", {"Model.predict": (2, 102)}),
        ("functools.partial(fit)(); Bound(score)()", {"fit": (1, 11), "score": (1, 22)}),
        ("static()", {"fit": (1, 11)}),
        ("for _ in rows(): pass", {"rows": (3, 6)}),
        ("size('')", {"<len>": (1, 1)}),
        ("upload(); download()", {"<library.upload>": (1, 1), "<library.download>": (1, 1)}),
        ("lazy()", {"Lazy.__call__": (1, 1)}),
        ("ring()", {"ring": (1, 1)}),
    ],
)
@pytest.mark.parametrize("builtins", [True, False])
def test_a_row_is_named_after_what_is_wrapped(hook, builtins, statement, rows):
    source = f"static = staticmethod(fit)\ndef main():\n    {statement}"
    found = by_name(record(source, hook=hook, builtins=builtins))
    assert found.pop("main")[1] == 0
    found.pop("<library.Bound>", None), found.pop("<functools.partial>", None)
    assert {name: (calls, own) for name, (calls, own, _) in found.items()} == rows


def test_a_wrapper_of_own_code_keeps_its_name(hook):
    source = """
        @checked
        @checked
        def mine(): clock.now += 10
        def main(): mine()
    """
    assert paths(record(source, hook=hook, tree=True).tree) == {
        "main": (1, 0),
        "main checked.<locals>.wrapper": (1, 2),
        "main checked.<locals>.wrapper mine": (1, 10),
    }


def test_wrapped_coroutines_have_their_own_waits(hook):
    source = """
        async def task(): await get(); await put()
        def main():
            for _ in task().__await__(): clock.now += 100
    """
    rows = {f.name: f for f in record(source, hook=hook, awaits=True).functions}
    assert (rows["get"].invocations, rows["get"].suspended_time) == (1, 100)
    assert (rows["put"].invocations, rows["put"].suspended_time) == (1, 200)


@needs_monitoring
def test_a_call_that_only_c_passes_on_has_a_row():
    source = """
        count, by_name = functools.partial(len, ""), operator.methodcaller("predict")
        first = operator.itemgetter(0)
        def main(): count(); by_name(model); first("a"); "a".__len__()
    """
    assert by_name(record(source)) == {
        "main": (1, 0, 51),
        "<len>": (1, 0, 0),
        "<operator.methodcaller object>": (1, 51, 51),
    }


def test_following_a_partial_runs_no_property(hook):
    source = """
        class Mine(functools.partial):
            @property
            def func(self): clock.now += 1000
        mine = Mine(len, "")
        def main(): mine(); clock.now += 1
    """
    assert by_name(record(source, hook=hook))["main"] == (1, 1, 1)


@needs_monitoring
def test_callables_without_weak_references_do_not_pile_up():
    testcapi = pytest.importorskip("_testcapi")
    kind = testcapi.make_vectorcall_class()  # as PyO3's classes, it is unknown to the collector

    def main():
        for _ in range(5000):
            kind()()

    before = sys.getrefcount(kind)  # each instance adds one
    profile = fastlsprof.Profile(only=__file__)
    profile.runcall(main)
    assert sys.getrefcount(kind) - before < 1000
    assert [f.calls for f in profile.recording().functions if " object>" in f.name] == [5000]


@pytest.mark.parametrize("builtins", [True, False])
def test_numpys_dispatchers_have_the_rows_of_their_functions(hook, builtins):
    need("numpy")
    source = """
        import numpy
        class Slow:
            def __lt__(self, other): clock.now += 1; return False
        values = numpy.array([Slow(), Slow()])
        async def task(): numpy.sort(values); numpy.concatenate([values])
        def main(): list(task().__await__())
    """
    recording = record(source, hook=hook, builtins=builtins, awaits=True)
    rows = {f.name: f for f in recording.functions}
    assert (rows["sort"].calls, rows["sort"].total_time) == (1, rows["main"].total_time)
    assert not rows["sort"].invocations
    if hook == "monitoring":
        assert any(name.endswith(".concatenate>") for name in rows) == builtins


@needs_monitoring
def test_each_foreign_function_has_its_own_row():
    source = """
        from ctypes import pythonapi
        first, second = pythonapi.Py_IsInitialized, pythonapi.Py_GetRecursionLimit
        def main(): first(); second(); second()
    """
    calls = {name.rpartition(".")[2]: row[0] for name, row in by_name(record(source)).items()}
    assert calls == {"main": 1, "Py_IsInitialized>": 1, "Py_GetRecursionLimit>": 2}


# Importing numba here would turn 3.11's frame hook off for the tests that follow.
@pytest.mark.skipif(find_spec("numba") is None, reason="needs numba")
@pytest.mark.parametrize("options", ["builtins=False", "only='/project'"])
@pytest.mark.parametrize("imported", [True, False])
def test_numbas_own_events_count(options, imported):
    program = f"""
        import os, site; site.main()
        os.environ["NUMBA_ENABLE_SYS_MONITORING"] = "1"
        if {imported}: import numba
        names = {{}}
        exec(compile("def half(n): return n // 2", "/project/kernels.py", "exec"), names)
        def work():
            import numba
            half = numba.njit("int64(int64)")(names["half"])
            profile.clear()
            sorted(range(5), key=half)
        profile = Profile({options})
        profile.runcall(work)
        (row,) = (f for f in profile.recording().functions if f.name == "half")
        assert (row.calls, row.primitive_calls) == (5, 5), row
    """
    run_isolated(program)
