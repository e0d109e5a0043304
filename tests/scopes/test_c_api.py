"""fastlsprof.h, through real extensions and a real program that embeds Python."""

import asyncio
import ctypes
import importlib.util
import itertools
import os
import pstats
import shutil
import subprocess
import sys
import sysconfig
import threading
from pathlib import Path

import pytest

import fastlsprof
from fastlsprof import Profile, Scopes
from fastlsprof._model.timeline import with_suffixes
from support import run_isolated
from support.emulation import EMULATOR

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "docs" / "examples" / "native"
LIBRARY = ["-shared", "-fPIC"]
INSTRUMENTED = [*LIBRARY, "-finstrument-functions"]
OTHER_FILE = """
#include <fastlsprof.h>
extern "C" void in_other_file() { fastlsprof::scope guard("elsewhere"); }
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the commands are for Linux")


def build(output, *arguments, compiler="cc"):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    warnings = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
    folders = ["-I", fastlsprof.get_include(), "-I", sysconfig.get_path("include")]
    subprocess.run([compiler, "-O2", *warnings, *folders, "-o", output, *arguments], check=True)
    return output


def import_primes(path):
    return importlib.util.module_from_spec(importlib.util.spec_from_file_location("primes", path))


@pytest.fixture(scope="module")
def primes(tmp_path_factory):
    path = tmp_path_factory.mktemp("primes") / "primes.so"
    return import_primes(build(path, *INSTRUMENTED, EXAMPLES / "primes.c"))


@pytest.fixture(scope="module")
def cases_path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    (folder / "other.cpp").write_text(OTHER_FILE)
    sources = HERE / "c_api_cases.cpp", folder / "other.cpp"
    path = build(folder / "cases.so", "-std=c++11", *INSTRUMENTED, *sources, compiler="c++")
    assert ctypes.PyDLL(path).start() == 1
    return path


@pytest.fixture(params=[ctypes.PyDLL, ctypes.CDLL], ids=["with the GIL", "without"])
def cases(request, cases_path):
    return request.param(cases_path)


def paths(recording):
    """The calls of each path of the tree, leaving out what is neither ours nor C."""
    found = {}

    def walk(node, path):
        for child in node.children:
            function = child.function
            if function.file in (__file__, "<scope>") or function.file.endswith(".so"):
                here = (*path, function.name.rpartition("<locals>.")[2])
                if function.name != "OVERHEAD":
                    found[" ".join(here)] = found.get(" ".join(here), 0) + child.calls
                    assert child.self_time > -1e-9
                walk(child, here)
            else:
                walk(child, path)

    walk(recording.tree, ())
    return found


def profiled(function, *args, **options):
    profile = Profile(tree=True, **options)
    profile.runcall(function, *args)
    return profile.recording()


def scoped(function, *args):
    scopes = Scopes()
    scopes.runcall(function, *args)
    return scopes.recording()


def regions(recording):
    functions = recording._data.whole.functions
    symbols, calls = functions.symbol, functions.calls
    return {
        (symbol.plain_name.split()[0], symbol.layer, symbol.phase, bool(symbol.subtract)): count
        for symbol, count in zip(symbols, calls, strict=True)
        if symbol.layer
    }


def report(_=None):
    pass


def test_an_extension_marks_scopes(primes):
    recording = scoped(primes.count, 100, report)
    assert regions(recording) == {
        ("count", "binding", "compute", False): 1,
        ("count", "binding", "report", False): 1,
        ("search", "kernel", "", False): 1,
    }


def test_marks_nest_in_python_scopes_and_span_files(cases):
    recording = scoped(fastlsprof.scope("outer")(lambda: cases.phases()))
    assert regions(recording) == {
        ("guarded", "layer", "one", True): 1,
        ("guarded", "layer", "two", True): 1,
    }
    (deepest,) = (path for path in paths(recording) if path.endswith("elsewhere"))
    assert deepest.startswith("outer guarded")


def test_marks_nest_in_their_own_task(cases_path):
    async def task(name):
        with fastlsprof.scope(name):
            await asyncio.sleep(0)
            ctypes.PyDLL(cases_path).throws()

    async def main():
        await asyncio.gather(task("first"), task("second"))

    found = paths(scoped(asyncio.run, main()))
    assert found == {"first": 1, "first failing": 1, "second": 1, "second failing": 1}


def test_a_thread_that_python_does_not_know_has_marks_but_no_rows(cases):
    assert paths(scoped(cases.on_own_thread)) == {"worker": 1}
    assert paths(profiled(cases.on_own_thread, threads="all")) == {"on_own_thread": 1}


@pytest.mark.parametrize(
    "options",
    [{}, {"hook": "setprofile"}, {"builtins": False}, {"clock": "cpu"}, {"timer": lambda: 1.0}],
    ids=["default", "setprofile", "no builtins", "cpu", "timer"],
)
def test_c_functions_stand_between_python_ones(primes, options):
    def main():
        primes.count(100, report)
        primes.count(10, report)

    assert paths(profiled(main, **options)) == {
        "main": 1,
        "main primes_count": 2,
        "main primes_count count_below": 2,
        "main primes_count count_below is_prime": 98 + 8,
        "main primes_count report": 2,
    }


def test_c_functions_reach_pstats_files(primes, tmp_path):
    with Profile() as profile:
        primes.count(100, report)
    profile.dump_stats(tmp_path / "out.prof")
    library = os.path.realpath(primes.__spec__.origin)
    row = pstats.Stats(str(tmp_path / "out.prof")).stats[library, 0, "is_prime"]
    assert row[:2] == (98, 98)
    assert list(row[4]) == [(library, 0, "count_below")]
    loaded = fastlsprof.load(tmp_path / "out.prof")
    assert [f.calls for f in loaded.functions if f.name == "is_prime"] == [98]


def test_threads_keep_exact_counts(primes):
    def work():
        for _ in range(200):
            primes.count(52, report)

    threads = [threading.Thread(target=work) for _ in range(4)]
    with Profile(threads="all") as profile:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    calls = {f.name: f.calls for f in profile.recording().functions}
    assert (calls["count_below"], calls["is_prime"]) == (800, 40_000)


def test_recursion(cases):
    (function,) = (f for f in profiled(cases.fibonacci, 10).functions if f.name == "fibonacci")
    assert (function.calls, function.primitive_calls) == (177, 1)
    assert function.self_time == pytest.approx(function.total_time)


@pytest.mark.parametrize("clock", ["wall", "cpu"])
def test_callbacks_nest_under_their_c_caller(cases, clock):
    assert paths(profiled(cases.calls_back, ctypes.CFUNCTYPE(None)(report), clock=clock)) == {
        "calls_back": 1,
        "calls_back leaf": 1,
        "calls_back relay": 2,
        "calls_back relay leaf": 4,
        "calls_back relay report": 2,
    }


def test_exceptions_and_jumps_leave_nothing_open(cases):
    def main():
        cases.throws()
        cases.jumps()
        report()

    assert paths(profiled(main)) == {
        "main": 1,
        "main throws": 1,
        "main throws shapes::fail()": 1,
        "main throws leaf": 1,
        "main jumps": 1,
        "main jumps before_jump": 1,
        "main jumps before_jump jump": 1,
        "main report": 1,
    }
    assert paths(scoped(cases.throws)) == {"failing": 1}


def test_a_pending_exception_and_errno_survive(cases_path):
    with Scopes(), Profile():
        with pytest.raises(KeyError, match="mine"):
            ctypes.PyDLL(cases_path).raises()
        assert ctypes.PyDLL(cases_path).keeps_errno()


def spans(recording, track_name):
    """The name and depth of each span of the track that is C or a scope, in order."""
    return [
        (symbol.plain_name.split()[0], depth)
        for timeline, suffix in with_suffixes(recording._data.timeline)
        if timeline.id.name + suffix == track_name
        for row, depth in timeline.spans.rows("function", "depth")
        if (symbol := timeline.symbols[row]).file.endswith((".so", "<scope>"))
    ]


def test_marks_with_the_gil_are_on_the_timeline(cases):
    timer = itertools.count().__next__
    outer = fastlsprof.scope("outer")(lambda: (cases.phases(), cases.on_own_thread()))
    found = spans(profiled(outer, timeline=True, timer=timer), "MainThread scopes")
    inner = [("guarded", 1), ("guarded", 1), ("elsewhere", 2)]
    assert found == [("outer", 0), *inner * isinstance(cases, ctypes.PyDLL)]


def test_a_pending_exception_and_errno_survive_a_timeline(cases_path):
    with Profile(lambda: 1.0, timeline=True):
        with pytest.raises(KeyError, match="mine"):
            ctypes.PyDLL(cases_path).raises()
        assert ctypes.PyDLL(cases_path).keeps_errno()


def test_c_functions_are_on_the_timeline(cases):
    recording = profiled(cases.naps, timeline=True)
    found = [span for span in spans(recording, "MainThread") if span[0] in ("naps", "nap")]
    top = found[0][1]
    assert found == [("naps", top), ("nap", top + 1), ("nap", top + 1)]
    (nap,) = (f for f in recording.functions if f.name == "nap")
    assert nap.total_time / 2.001 < nap.longest_call < nap.total_time


def test_many_c_calls_leave_room_for_the_long_ones(cases):
    recording = profiled(cases.fibonacci, 26, timeline=1000)  # 392,835 calls
    (function,) = (f for f in recording.functions if f.name == "fibonacci")
    assert function.longest_call == pytest.approx(function.total_time)
    assert pytest.approx(function.total_time) in list(recording._data.timeline[0].spans.duration)


def test_too_many_paths_without_the_gil_are_reported(cases_path, monkeypatch):
    errors = []
    monkeypatch.setattr(sys, "unraisablehook", lambda event: errors.append(event.exc_type))
    with Profile() as profile:
        ctypes.CDLL(cases_path).branches(17)
    assert errors == [MemoryError]
    assert sum(f.calls for f in profile.recording().functions if f.name in ("left", "right")) == (
        250_000 - 1
    )


def test_a_library_that_was_replaced_gives_no_wrong_names(primes, tmp_path):
    copy = import_primes(shutil.copy(primes.__spec__.origin, tmp_path / "primes.so"))
    os.replace(shutil.copy(primes.__spec__.origin, tmp_path / "new.so"), tmp_path / "primes.so")
    import_primes(tmp_path / "primes.so")  # connects again, as it would in another interpreter
    found = paths(profiled(copy.count, 10, int))
    assert sorted(found.values()) == [1, 1, 8]
    assert all(path.startswith("primes.so+0x") for path in found)


PLUGIN = """
#include <fastlsprof.h>
int start(void) { return fastlsprof_import(); }
void NAME(void) {}
"""


def test_a_library_in_the_place_of_an_unloaded_one_has_its_own_names(tmp_path):
    for name in "first", "second":
        (tmp_path / "plugin.c").write_text(PLUGIN.replace("NAME", name))
        plugin = ctypes.PyDLL(build(tmp_path / f"{name}.so", *INSTRUMENTED, tmp_path / "plugin.c"))
        plugin.start()
        assert paths(profiled(plugin[name])) == {name: 1}
        assert ctypes.CDLL(None).dlclose(ctypes.c_void_p(plugin._handle)) == 0


TOO_OLD = """
import ctypes, fastlsprof._core
table, name = (ctypes.c_size_t * 2)(16, 0), b"fastlsprof._core.c_api"
ctypes.pythonapi.PyCapsule_New.restype = ctypes.py_object
fastlsprof._core.c_api = ctypes.pythonapi.PyCapsule_New(table, name, None)
"""


@pytest.mark.parametrize(
    "prelude", ["import sys; sys.modules['fastlsprof'] = None", TOO_OLD], ids=["absent", "too old"]
)
def test_an_extension_runs_without_fastlsprof(primes, prelude):
    source = f"{prelude}\nimport primes; primes.count(100, print)"
    folder = Path(primes.__spec__.origin).parent
    assert subprocess.check_output([sys.executable, "-c", source], cwd=folder) == b"25\n"


def test_ctrl_c_during_the_import_still_reaches_the_program(cases_path):
    source = """if True:
        import ctypes, signal, sys
        start = ctypes.PyDLL(sys.argv[1]).start
        signal.signal(signal.SIGINT, signal.default_int_handler)
        class Interrupter:
            def find_spec(self, name, *_):
                if name == "fastlsprof": raise KeyboardInterrupt
        sys.meta_path.insert(0, Interrupter())
        try:
            start()
            for _ in range(3): pass
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert subprocess.check_output([sys.executable, "-c", source, cases_path]) == b"interrupted\n"


WATCHED_ALLOCATOR = """
#include <fastlsprof.h>
static PyMemAllocatorEx base[2];
static void freed(void) {}
#define BASE ((PyMemAllocatorEx *)c)
static void watched_free(void *c, void *old) { BASE->free(BASE->ctx, old); freed(); }
static void *get(void *c, size_t size) { return BASE->malloc(BASE->ctx, size); }
static void *zeroed(void *c, size_t n, size_t size) { return BASE->calloc(BASE->ctx, n, size); }
static void *grow(void *c, void *old, size_t size) { return BASE->realloc(BASE->ctx, old, size); }
void install(void) {
    fastlsprof_import();
    for (int i = 0; i < 2; i++) {
        PyMemAllocatorDomain domain = i ? PYMEM_DOMAIN_MEM : PYMEM_DOMAIN_RAW;
        PyMemAllocatorEx watched = {&base[i], get, zeroed, grow, watched_free};
        PyMem_GetAllocator(domain, &base[i]);
        PyMem_SetAllocator(domain, &watched);
    }
}
"""


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="other hooks are sheltered by Python")
def test_an_instrumented_allocator_does_not_meet_a_table_as_it_grows(tmp_path):
    (tmp_path / "watched.c").write_text(WATCHED_ALLOCATOR)
    library = build(tmp_path / "watched.so", *INSTRUMENTED, tmp_path / "watched.c")
    source = f"""
        import ctypes
        ctypes.PyDLL({str(library)!r}).install()
        functions = [eval("lambda: leaf()") for _ in range(300)]
        with Profile(builtins=False) as profile:
            for function in functions * 50: function()
        print(counts(profile)["leaf"])
    """
    assert run_isolated(source) == "15000"


def test_marks_compile_to_nothing(tmp_path):
    path = build(tmp_path / "primes.so", *LIBRARY, "-DFASTLSPROF_DISABLE", EXAMPLES / "primes.c")
    assert b"fastlsprof" not in path.read_bytes()
    assert b"binding" not in path.read_bytes()
    found = []
    assert not regions(scoped(import_primes(path).count, 100, found.append))
    assert found == [25]


GUARDED = """
#include <fastlsprof.h>
extern "C" void NAME() {
    fastlsprof_import();
    fastlsprof::scope guard(__func__, "layer", "one");
    guard.switch_phase("two");
}
"""


@pytest.mark.parametrize("order", [["off", "on"], ["on", "off"]], ids=" before ".join)
def test_the_guard_of_one_file_does_not_stand_in_for_another(tmp_path, order):
    for name, prelude in ("on", ""), ("off", "#define FASTLSPROF_DISABLE"):
        (tmp_path / f"{name}.cpp").write_text(prelude + GUARDED.replace("NAME", name))
    sources = [tmp_path / f"{name}.cpp" for name in order]
    library = ctypes.PyDLL(build(tmp_path / "both.so", "-O0", *LIBRARY, *sources, compiler="c++"))
    assert not hasattr(library, "_ZN10fastlsprof10version_1_5scopeD1Ev")  # ~scope is not exported
    assert regions(scoped(lambda: (library.on(), library.off()))) == {
        ("on", "layer", "one", False): 1,
        ("on", "layer", "two", False): 1,
    }


def run_host(tmp_path, *arguments):
    folder, name = sysconfig.get_config_var("LIBDIR"), sysconfig.get_config_var("LDVERSION")
    if not Path(folder, f"libpython{name}.so").exists():
        pytest.skip("this interpreter has no shared libpython")
    linking = [f"-L{folder}", f"-lpython{name}", f"-Wl,-rpath,{folder}"]
    host = build(tmp_path / "host", *arguments, *linking)
    home = str(Path(fastlsprof.__file__).parent.parent)
    environment = {**os.environ, "PYTHONPATH": home, "PYTHONHOME": sys.base_prefix}
    return subprocess.check_output([*EMULATOR, host], cwd=tmp_path, env=environment)


OUTLIVES_PYTHON = """
#include <fastlsprof.h>
static void step(void) {
    fastlsprof_scope scope = fastlsprof_begin("step", NULL, NULL, 0);
    fastlsprof_end(&scope);
}
int main(void) {
    step();
    Py_Initialize();
    fastlsprof_import();
    PyRun_SimpleString("from fastlsprof import Profile, Scopes; s, p = Scopes(), Profile()");
    PyRun_SimpleString("s.enable(); p.enable()");
    step();
    PyRun_SimpleString("for r in s, p:\\n"
                       " print(*(f.calls for f in r.recording().functions if f.name == 'step'))");
    fastlsprof_scope open = fastlsprof_begin("open", NULL, NULL, 0);
    Py_FinalizeEx();
    step();
    fastlsprof_end(&open);
}
"""


def test_an_instrumented_program_that_outlives_python(tmp_path):
    (tmp_path / "host.c").write_text(OUTLIVES_PYTHON)
    assert run_host(tmp_path, "-finstrument-functions", tmp_path / "host.c") == b"1\n1\n"


def test_a_program_that_embeds_python(tmp_path):
    assert run_host(tmp_path, EXAMPLES / "host.c") == b"drawn\n" * 3
    assert regions(fastlsprof.load(tmp_path / "host.prof")) == {
        ("frame", "host", "update", False): 3,
        ("frame", "host", "draw", False): 3,
        ("rules", "script", "", False): 3,
    }
