"""Sampler(pid=...)."""

import ctypes
import gc
import os
import subprocess
import sys
import sysconfig
import time
from array import array
from pathlib import Path

import pytest

from fastlsprof import Sampler, _core
from fastlsprof._os.process import program_start
from support.compiled import compile_library
from support.emulation import needs_true_root
from support.live import BUSY, DEADLOCKED, running
from support.sampled import needs_sampling
from support.systems import needs_linux

pytestmark = [needs_linux, needs_sampling, pytest.mark.filterwarnings("ignore:.*kept changing")]

WAITS = "def inner(): print(flush=True); sys.stdin.read()\n"


def sampled(pid, enough=lambda recording: recording.total_time > 0.05, **options):
    deadline = time.monotonic() + 30
    with Sampler(pid=pid, **options) as sampler:
        while not enough(sampler.recording()):
            assert time.monotonic() < deadline
            time.sleep(0.02)
    return sampler.recording()


def self_samples(recording):
    return {(f.name, f.line): f.self_samples for f in recording.lines.functions if f.self_samples}


def test_each_deadlocked_thread_is_on_its_line_in_every_sample(tmp_path):
    with running(tmp_path, DEADLOCKED) as process:
        recording = sampled(process.pid)
    found = {thread.name: self_samples(thread) for thread in recording.threads}
    count = found["left"]["take", 7]
    assert found == {
        "MainThread": {("wait", 15): count},
        "left": {("take", 7): count},
        "r\xe9\u4e16": {("take", 7): count},
    }


def test_the_cpu_clock_sees_only_the_thread_at_work(tmp_path):
    with running(tmp_path, BUSY) as process:
        while Path(f"/proc/{process.pid}/syscall").read_text().split()[1:2] != ["0x0"]:
            time.sleep(0.001)  # until the main thread waits for its standard input
        start = time.monotonic()
        recording = sampled(process.pid, clock="cpu")
        elapsed = time.monotonic() - start
    assert [thread.name for thread in recording.threads] == ["spinner"]
    assert recording.total_time < elapsed + 0.02


def test_the_cpu_clock_follows_a_fork_from_c(tmp_path):
    def on_the_last_line(recording):
        return recording.functions and ("<module>", 5) in self_samples(recording)

    source = (
        "import ctypes, os\n"
        "parent = os.getpid()\n"
        "if ctypes.PyDLL(None).fork(): input()\n"
        "print(os.getpid(), flush=True)\n"
        "while os.getppid() == parent: pass\n"
    )
    with running(tmp_path, source) as process:
        sampled(int(process.first_line), on_the_last_line, clock="cpu")


# The two steps in which Python starts a thread, with a wait between them.
SLOW_START = """
#include <Python.h>
static PyThreadState *state;
static void run(void *unused) {
    state->native_thread_id = PyThread_get_thread_native_id();
    PyEval_AcquireThread(state);
    PyRun_SimpleString("spin()");
}
void create(void) { state = PyThreadState_New(PyInterpreterState_Get()); }
void start(void) { PyThread_start_new_thread(run, NULL); }
"""


def test_the_cpu_clock_sees_a_thread_that_was_listed_before_it_started(tmp_path):
    path = compile_library(tmp_path / "slow.so", SLOW_START, f"-I{sysconfig.get_path('include')}")
    source = (
        f"import ctypes; thread = ctypes.PyDLL({path!r})\n"
        "def spin():\n"
        "    while True: pass\n"
        "thread.create(); print(flush=True); input()\n"
        "thread.start(); input()\n"
    )
    deadline = time.monotonic() + 30
    with running(tmp_path, source) as process, Sampler(pid=process.pid, clock="cpu") as sampler:
        os.write(process.stdin.fileno(), b"\n")
        while "spin" not in {function.name for function in sampler.recording().functions}:
            assert time.monotonic() < deadline
            time.sleep(0.02)


def test_own_code_is_that_of_the_other_process(tmp_path):
    library = tmp_path / "site-packages"
    library.mkdir()
    (library / "waiting.py").write_text("import sys\ndef outer(): inner()\n" + WAITS)
    source = f"import sys; sys.path.append({str(library)!r}); import waiting; waiting.outer()"
    with running(tmp_path, source) as process:
        recording = sampled(process.pid)
    assert {f.name for f in recording.functions} == {"<module>", "outer", "inner"}
    assert {f.name for f in recording.only().functions} == {"<module>", "outer"}
    assert recording._data.info.title == f"{tmp_path / 'target.py'} (process {process.pid})"


@needs_true_root
def test_source_is_shown_only_if_the_file_is_as_the_process_found_it(tmp_path):
    with running(tmp_path, DEADLOCKED) as process:
        assert "other.acquire()" in sampled(process.pid).report("source")
        (tmp_path / "target.py").write_text(DEADLOCKED.replace("acquire", "release"))
        report = sampled(process.pid).report("source")
    assert "other.release()" not in report
    assert "No source is shown for files that have changed" in report


def test_the_samples_outlast_the_process(tmp_path):
    with running(tmp_path, DEADLOCKED) as process, Sampler(pid=process.pid) as sampler:
        while not sampler.recording().threads:
            time.sleep(0.01)
        process.stdin.close()
        assert process.wait() == 0
        before = sampler.recording()
        time.sleep(0.02)
    assert sampler.recording().total_time == before.total_time > 0
    assert "left" in {thread.name for thread in sampler.recording().threads}
    with pytest.raises(ProcessLookupError, match="has ended"):
        sampler.enable()


def test_a_deleted_executable_is_no_obstacle(tmp_path):
    copy = tmp_path / "renamed"
    with open(sys.executable, "rb") as original:
        copy.write_bytes(original.read())
    copy.chmod(0o700)
    (tmp_path / "pyvenv.cfg").write_text(f"home = {sys.base_prefix}/bin\n")
    environment = {**os.environ, "LD_LIBRARY_PATH": f"{sys.base_prefix}/lib"}
    with running(tmp_path, DEADLOCKED, [copy], env=environment) as process:
        copy.unlink()
        assert ("take", 7) in self_samples(sampled(process.pid))


@pytest.mark.parametrize(
    "damage",
    [
        "sys.path = 5; sys.argv = [1, None]; del sys.prefix",
        "sys.path = ['\\0', b'', '\\ud800', 'x' * 10**6] + [''] * 50_000",
        "threading._active = [1]",
        "threading._active.update({1: None, 2: 'x', 3: object(), 4: threading._active})",
        "threading.main_thread()._name = 5",
        "sys.modules['threading'] = 5",
        "sys.modules = None",
    ],
)
def test_odd_objects_cost_no_samples(tmp_path, damage):
    with running(tmp_path, f"import sys, threading\n{damage}\n{WAITS}inner()") as process:
        recording = sampled(process.pid, lambda recording: recording.total_time > 0.02)
    assert [thread.name for thread in recording.threads] == ["MainThread"]
    assert ("inner", 3) in self_samples(recording)


def test_threads_and_code_that_come_and_go_give_only_true_stacks(tmp_path):
    source = (
        "import threading\n"
        "def make(): exec('def made(): sum(range(3000))\\nmade()', {})\n"
        "print(flush=True)\n"
        "while True: t = threading.Thread(target=make); t.start(); t.join()\n"
    )
    with running(tmp_path, source) as process:
        recording = sampled(
            process.pid, lambda r: any(f.name == "made" and f.calls > 30 for f in r.functions)
        )
    [made] = [function for function in recording.functions if function.name == "made"]
    assert {(caller.name, caller.file) for caller in made.callers} == {("<module>", "<string>")}


def test_this_process_is_left_alone(tmp_path):
    callbacks = list(gc.callbacks)
    with running(tmp_path, DEADLOCKED) as process, Sampler(pid=process.pid) as sampler:
        assert gc.callbacks == callbacks
    assert "no-gc-row" not in dict(sampler.recording()._data.info.notes)


def test_what_is_not_python_or_not_there_is_refused():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"\n")
        process.stdin.flush()
        process.stdout.readline()
        with pytest.raises(ValueError, match=f"process {process.pid} is not Python"):
            Sampler(pid=process.pid)
        process.stdin.close()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        with pytest.raises(ProcessLookupError, match="no process"):  # a zombie
            Sampler(pid=process.pid)
    with pytest.raises(ProcessLookupError, match="no process"):
        Sampler(pid=2**31 - 1)


def test_another_version_is_refused(tmp_path, monkeypatch):
    version = "{}.{}.{}".format(*sys.version_info)
    with running(tmp_path, DEADLOCKED) as process, monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", (3, 99, 1))
        with pytest.raises(ValueError, match=rf"runs Python {version}t?, and this is 3\.99\.1"):
            Sampler(pid=process.pid)


@pytest.mark.parametrize(
    "options",
    [
        {"pid": 0},
        {"pid": -1},
        {"pid": 2**31},
        {"native": True},
        {"context": True},
        {"threads": "current"},
    ],
)
def test_bad_arguments(options):
    with pytest.raises(ValueError, match="pid"):
        Sampler(**{"pid": os.getpid(), **options})


@pytest.mark.skipif(sys.version_info < (3, 13), reason="this Python publishes no offsets")
def test_fields_that_a_patch_release_moved_are_found_where_it_says():
    ours = bytes((ctypes.c_char * 4096).in_dll(ctypes.pythonapi, "_PyRuntime"))
    theirs = array("Q", ((word + 24) % 2**64 for word in array("Q", ours))).tobytes()
    before, after = _core.remote_offsets(ours), _core.remote_offsets(theirs)
    moved = {name: after[name] - before[name] for name in before if after[name] != before[name]}
    assert moved == {"sys": 24, "interpreter_gil": 24}


def test_the_start_is_known_to_a_python_built_without_the_boot_clock(monkeypatch):
    monkeypatch.delattr(time, "CLOCK_BOOTTIME", raising=False)
    before = time.time()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        assert before - 60 < program_start(child.pid) < time.time() + 1
