"""C frames: their names, their places among the Python frames, and what they leave alone."""

import ctypes
import gc
import os
import platform
import shutil
import signal
import sys
import threading
import time
from types import SimpleNamespace

import pytest

import fastlsprof
from fastlsprof._readout.c_frames import add_c_frames
from support import PATIENCE, in_threads
from support.compiled import compile_library
from support.sampled import has, in_child, new_sampler, read, read_when, samples, stacks

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs Linux on x86-64"
)

SOURCE = """
#include <poll.h>
#include <time.h>
static void inner_spin(long n) { for (volatile long i = 0; i < n; i++) {} }
void c_spin(void) { inner_spin(10000000); }
void c_call(void (*function)(void)) { function(); }
void c_sleep(void) { poll(0, 0, 20); }
void c_deep(int n) { volatile char room[4096]; room[0] = 0; n ? c_deep(n - 1) : c_spin(); }
int c_interruptions(void) {
    int count = 0;
    for (int i = 0; i < 300; i++) {
        inner_spin(200000);
        count += nanosleep(&(struct timespec){0, 20000}, 0) != 0;
        count += poll(0, 0, i % 30 == 0) != 0;
    }
    return count;
}
"""
Callback = ctypes.CFUNCTYPE(None)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return compile_library(tmp_path_factory.mktemp("native") / "libwork.so", SOURCE)


@pytest.fixture(scope="module")
def library(path):
    return ctypes.CDLL(path)


def routes(recording, *files):
    """Each stack's functions from this file and the given ones, without the test's own."""
    return {
        tuple(
            name.rpartition(".")[2]
            for name, file, _ in stack
            if file in files or (file == __file__ and "<locals>" in name)
        )
        for stack in stacks(recording)
    }


@pytest.mark.parametrize("clock", ["wall", "cpu"])
@pytest.mark.parametrize("loader", [ctypes.CDLL, ctypes.PyDLL], ids=["no GIL", "GIL"])
def test_python_and_c_frames_come_in_the_order_of_the_calls(path, clock, loader):
    library = loader(path)

    def outer():
        library.c_call(Callback(middle))

    def middle():
        for _ in generator():
            pass

    def generator():
        yield library.c_call(Callback(inner))

    def inner():
        library.c_spin()

    recording = read_when(new_sampler(native=True, clock=clock), has("inner_spin", 200), outer)
    assert {route for route in routes(recording, path) if "inner_spin" in route} == {
        ("outer", "c_call", "middle", "generator", "c_call", "inner", "c_spin", "inner_spin")
    }


def test_a_waiting_thread_has_c_frames_too(library, path):
    def wait():
        library.c_sleep()

    recording = read_when(new_sampler(native=True), has("c_sleep"), lambda: in_threads(wait))
    assert ("wait", "c_sleep") in routes(recording, path)


def test_the_interpreters_own_frames_are_shown_on_request(library):
    def evaluation_loops(native):
        work = lambda: sorted([1], key=lambda _: library.c_spin())  # noqa: E731
        recording = read_when(new_sampler(native=native), has("inner_spin"), work)
        return [f for f in recording.functions if f.name.startswith(("_PyEval_Eval", "_TAIL_CALL"))]

    assert not evaluation_loops(True)
    assert evaluation_loops("all")


def test_a_stack_too_deep_to_copy_keeps_its_innermost_frames(library, path):
    def dive():
        library.c_deep(100)

    recording = read_when(new_sampler(native=True), has("inner_spin"), dive)
    for route in routes(recording, path):
        if "inner_spin" in route:
            assert route[:2] + route[-3:] == ("dive", "c_deep", "c_deep", "c_spin", "inner_spin")


def test_no_time_is_counted_twice(library):
    sampler, start = new_sampler(native=True, threads="current"), time.monotonic()
    read_when(sampler, has("inner_spin"), lambda: (library.c_spin(), library.c_sleep()))
    assert read(sampler).tree.total_time <= (time.monotonic() - start) * 1.01


def test_captures_share_out_the_samples_of_their_python_stack():
    first, second, c = 1, 2, 9
    nodes = [
        (-1, -1, 0, 0, 0),
        (0, first, 10, 1, 80),  # one capture of four found no C frame
        (1, c, 0x100, 3, 0),
        (1, c, 0x200, 0, 7),  # waiting
        (0, second, 20, 0, 5),  # never captured
        (4, first, 10, 0, 8),  # nor this, but its line was
    ]
    symbols = {}
    columns, libraries = list(zip(*nodes, strict=True)), {c: ("/gone/lib.so", (0, 0, 0))}
    (shared,), python_only = add_c_frames([columns], libraries, symbols)
    rows = zip(shared[1], shared[4], strict=True)
    found = [(symbols[f].name if f in symbols else f, count) for f, count in rows if count]
    assert found == [
        (first, 20),
        ("lib.so+0x100", 60),
        ("lib.so+0x200", 7),
        (second, 5),
        (first, 2),
        ("lib.so+0x100", 6),
    ]
    assert python_only == 5


def test_names_are_saved_and_a_replaced_library_has_none(path, tmp_path):
    copy = shutil.copy(path, tmp_path / "libcopy.so")
    sampler = new_sampler(native=True)
    read_when(sampler, has("inner_spin"), ctypes.CDLL(copy).c_spin).save(tmp_path / "saved.prof")
    os.replace(compile_library(tmp_path / "new.so", SOURCE.replace("spin", "other")), copy)
    names = [function.name for function in read(sampler).functions if function.file == str(copy)]
    assert names
    assert all(name.startswith("libcopy.so+0x") for name in names)
    assert samples(fastlsprof.load(tmp_path / "saved.prof"), "inner_spin") >= 5


def test_a_library_loaded_in_the_place_of_another_has_its_own_names(path, tmp_path):
    import _ctypes

    def use(file, name):
        library = ctypes.CDLL(file)
        library[name]()
        _ctypes.dlclose(library._handle)

    def first():
        use(one, "c_spin")

    def second():
        use(other, "c_turn")

    one = str(shutil.copy(path, tmp_path / "one.so"))
    other = compile_library(tmp_path / "other.so", SOURCE.replace("spin", "turn"))
    recording = read_when(
        new_sampler(native=True),
        lambda recording: has("c_spin")(recording) and has("c_turn")(recording),
        lambda: [(first(), second()) for _ in range(3)],
    )
    for route in routes(recording, one, other):
        assert not {"first", "c_turn"} <= set(route)
        assert not {"second", "c_spin"} <= set(route)


def test_no_blocking_call_is_interrupted(library):
    counts = []
    read_when(
        new_sampler(native=True),
        has("inner_spin", 500),
        lambda: counts.append(library.c_interruptions()),
    )
    assert set(counts) == {0}


def test_a_thread_that_blocks_the_signal_is_not_sent_it(library):
    def work():
        library.c_spin()

    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])
    try:
        recording = read_when(
            new_sampler(native=True, threads="current"), has(work.__qualname__, 200), work
        )
        assert signal.SIGURG not in signal.sigpending()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    assert samples(recording, "inner_spin") == 0
    assert "have no C frames" in recording.report()


def test_the_programs_handler_is_left_alone():
    def handler(*_):
        received.set()

    received, sampler = threading.Event(), new_sampler(native=True)
    try:
        with sampler:
            signal.signal(signal.SIGURG, handler)
            deadline = time.monotonic() + PATIENCE
            while "took over SIGURG" not in " ".join(
                note.text for note in read(sampler)._data.info.notes
            ):
                assert time.monotonic() < deadline
        with pytest.raises(RuntimeError, match="SIGURG, for which this program has a handler"):
            sampler.enable()
        received.clear()
        signal.raise_signal(signal.SIGURG)
        assert received.wait(PATIENCE)
    finally:
        signal.signal(signal.SIGURG, signal.SIG_DFL)


def test_two_samplers_at_once_leave_no_handler_or_timer(library):
    def traces():
        with open("/proc/self/status") as status:
            caught = [line for line in status if line.startswith("SigCgt")]
        if not os.path.exists("/proc/self/timers"):
            return caught
        with open("/proc/self/timers") as timers:
            return caught, timers.read()

    in_threads(library.c_spin)  # the C library sets up handlers with the first thread
    before = traces()
    with new_sampler(native=True) as outer:
        read_when(
            new_sampler(native=True),
            lambda inner: has("inner_spin")(inner) and has("inner_spin")(read(outer)),
            lambda: in_threads(library.c_spin, library.c_spin),
        )
    assert traces() == before


def test_fork_exec_and_small_stacks(path):
    assert in_child(f"""
        import ctypes, threading
        spin, sampler = ctypes.CDLL({path!r}).c_spin, Sampler(native=True)
        sampler.enable()
        if os.fork() == 0:
            sampler.clear()
            while "inner_spin" not in names(sampler): spin()
            os.execv(sys.executable, [sys.executable, "-Sc", "print(sum(range(10**6)) > 0)"])
        status = os.wait()[1]
        threading.stack_size(256 * 1024)
        while "inner_spin" not in names(sampler):
            thread = threading.Thread(target=spin)
            thread.start()
            thread.join()
        print(status)
    """) == ["True", "0"]


@pytest.mark.parametrize(("release", "machine"), [("5.4.0-1", "x86_64"), ("6.8.0", "aarch64")])
def test_other_systems_are_refused(monkeypatch, release, machine):
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(release=release, machine=machine))
    with pytest.raises(NotImplementedError, match=f"not {release} on {machine}"):
        fastlsprof.Sampler(native=True)


def test_a_libdw_that_will_not_do_is_named(path, tmp_path, monkeypatch):
    shutil.copy(path, tmp_path / "libdw.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert "libdw1" in in_child("""
        try: Sampler(native=True)
        except OSError as error: print(error)
    """)


def test_a_wrong_choice_is_refused():
    with pytest.raises(ValueError, match="native must be False, True or 'all', not 'yes'"):
        fastlsprof.Sampler(native="yes")


def test_reading_out_while_python_code_runs_under_the_loaders_lock():
    assert in_child("""
        import ctypes, threading
        inside, sampler = threading.Event(), Sampler(native=True)
        @ctypes.CFUNCTYPE(ctypes.c_int)
        def visit():
            inside.set()
            time.sleep(0.2)
            return 1
        thread = threading.Thread(target=ctypes.CDLL(None).dl_iterate_phdr, args=[visit, None])
        with sampler:
            thread.start()
            inside.wait()
            time.sleep(0.02)
            sampler.clear()
        thread.join()
        print("done")
    """) == ["done"]


def test_c_frames_of_a_collection_are_under_its_row(path, library):
    class Cycle:
        __del__ = staticmethod(library.c_spin)

    def collect():
        cycle = Cycle()
        cycle.cycle = cycle
        del cycle
        gc.collect()

    recording = read_when(new_sampler(threads="current", native=True), has("inner_spin"), collect)
    found = routes(recording, str(path), "~")
    assert {route[:2] for route in found if "c_spin" in route} == {
        ("collect", "<garbage collection>")
    }
