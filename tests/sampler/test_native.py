"""C frames: their names, their places among the Python frames, and what they leave alone."""

import ctypes
import gc
import mmap
import os
import shutil
import signal
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

import fastlsprof
from fastlsprof._model.tables import LineTable
from fastlsprof._readout.c_frames import add_c_frames
from support import PATIENCE, in_threads
from support.compiled import compile_library
from support.sampled import (
    in_child,
    new_sampler,
    one,
    read_timed,
    samples,
    stacks,
    timed_sampler,
    wait_until,
)
from support.systems import needs_c_frames

pytestmark = needs_c_frames

SOURCE = """
#include <poll.h>
#include <time.h>
volatile int inside, released;
static void inner_spin(void) { for (inside = 1; !released;) {} }
void c_spin(void) { inner_spin(); }
void c_call(void (*function)(void)) { function(); }
void c_sleep(int file) { poll(&(struct pollfd){file, POLLIN}, 1, -1); }
void c_count(int n) { for (volatile int i = 0; i < n; i++) {} }
void c_deep(int n) { volatile char room[4096]; room[0] = 0; n ? c_deep(n - 1) : c_spin(); }
int c_interruptions(void) {
    int count = 0;
    for (int i = 0; i < 300; i++) {
        c_count(200000);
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
    """Samples by the functions on their stacks that are in those files, or local to a test."""
    found = Counter()
    for stack, count in stacks(recording).items():
        names = [
            n for n, file, _ in stack if file in files or (file == __file__ and "<locals>" in n)
        ]
        if names:
            found[" ".join(name.rpartition(".")[2] for name in names)] += count
    return found


@contextmanager
def spinning(library, work):
    """A thread that runs work(), and is held in the library's inner_spin()."""
    inside, released = (ctypes.c_int.in_dll(library, name) for name in ("inside", "released"))
    inside.value = released.value = 0
    thread = threading.Thread(target=work)
    thread.start()
    try:
        wait_until(lambda: inside.value)
        yield thread
    finally:
        released.value = 1
        thread.join()


def capture(sampler, name="inner_spin", work=lambda sampler: sampler.sample_now()):
    """Take rounds until the C frames of a running thread arrive, and return how many it took.

    A round only asks for them. They come at the kernel's next tick that finds the thread running.
    """
    deadline, rounds = time.monotonic() + PATIENCE, 0
    while not samples(sampler.recording(), name):
        assert time.monotonic() < deadline
        work(sampler)
        rounds += 1
    return rounds


def captured(library, work, **options):
    """A recording of the thread that work() leads into inner_spin(), and its number of rounds."""
    with spinning(library, work), new_sampler(**{"native": True, **options}) as sampler:
        rounds = capture(sampler)
    return sampler.recording(), rounds


@pytest.mark.parametrize("clock", ["wall", "cpu"])
@pytest.mark.parametrize("loader", [ctypes.CDLL, ctypes.PyDLL], ids=["no GIL", "GIL"])
def test_python_and_c_frames_come_in_the_order_of_the_calls(library, path, clock, loader):
    c_call = loader(path).c_call

    def outer():
        c_call(Callback(middle))

    def middle():
        for _ in generator():
            pass

    def generator():
        yield c_call(Callback(inner))

    def inner():
        library.c_spin()

    recording, rounds = captured(library, outer, clock=clock)
    [(route, count)] = routes(recording, path).items()
    assert route == "outer c_call middle generator c_call inner c_spin inner_spin"
    assert count == rounds or clock == "cpu"


@pytest.mark.parametrize("clock", ["wall", "cpu"])
def test_a_thread_that_holds_the_gil_has_c_frames_too(path, clock):
    c_count = ctypes.PyDLL(path).c_count

    def work(sampler):
        return sampler.sample_now(), c_count(10_000_000), sampler.sample_now()

    with new_sampler(native=True, threads="current", clock=clock) as sampler:
        capture(sampler, "c_count", work)
    # A tick may also come just before or after the call.
    assert routes(sampler.recording(), path).keys() - {"work"} == {"work c_count"}


@contextmanager
def pipe():
    reader, writer = os.pipe()
    with open(reader, "rb"), open(writer, "wb", buffering=0) as file:
        yield reader, file


def wait_until_in_poll(thread):
    call = Path(f"/proc/self/task/{thread.native_id}/syscall")
    wait_until(lambda: call.read_text().startswith("7 "))


def test_a_waiting_thread_has_c_frames_too(library, path):
    def wait():
        library.c_sleep(reader)

    with pipe() as (reader, _), new_sampler(native=True) as sampler:
        (thread := threading.Thread(target=wait)).start()
        wait_until_in_poll(thread)
        one(sampler, 3)
    thread.join()
    assert routes(sampler.recording(), path) == {"wait c_sleep": 3}


def test_the_interpreters_own_frames_are_shown_on_request(library):
    def evaluation_loops(native):
        work = lambda: sorted([1], key=lambda _: library.c_spin())  # noqa: E731
        recording, _ = captured(library, work, native=native)
        return [f for f in recording.functions if f.name.startswith(("_PyEval_Eval", "_TAIL_CALL"))]

    assert not evaluation_loops(True)
    assert evaluation_loops("all")


def test_a_stack_too_deep_to_copy_keeps_its_innermost_frames(library, path):
    def dive():
        library.c_deep(100)

    recording, rounds = captured(library, dive)
    [(route, count)] = routes(recording, path).items()
    assert route.startswith("dive c_deep") and route.endswith("c_deep c_spin inner_spin")
    assert count == rounds


def test_a_line_that_runs_and_then_waits_has_no_sample_counted_twice(library):
    def work():
        return library.c_spin(), library.c_sleep(reader)

    with pipe() as (reader, writer), spinning(library, work) as thread, writer:
        with new_sampler(native=True) as sampler:
            rounds = capture(sampler)
            ctypes.c_int.in_dll(library, "released").value = 1
            wait_until_in_poll(thread)
            one(sampler, 2)
        recording = sampler.recording()
    assert (samples(recording, work.__qualname__), samples(recording, "c_sleep")) == (rounds + 2, 2)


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
    stacks = LineTable.from_rows(["captures", "self_samples"], nodes)
    (shared,), python_only = add_c_frames([stacks], {c: ("/gone/lib.so", (0, 0, 0))}, symbols)
    rows = shared.rows("function", "self_samples")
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
    library = ctypes.CDLL(copy)
    with spinning(library, library.c_spin), new_sampler(native=True) as sampler:
        rounds = capture(sampler)
    sampler.recording().save(tmp_path / "saved.prof")
    os.replace(compile_library(tmp_path / "new.so", SOURCE.replace("spin", "other")), copy)
    names = [f.name for f in sampler.recording().functions if f.file == str(copy)]
    assert names
    assert all(name.startswith("libcopy.so+0x") for name in names)
    assert samples(fastlsprof.load(tmp_path / "saved.prof"), "inner_spin") == rounds


def test_a_library_loaded_in_the_place_of_another_has_its_own_names(path, tmp_path):
    import _ctypes

    def first():
        library.c_spin()

    def second():
        library.c_turn()

    files = str(shutil.copy(path, tmp_path / "one.so")), str(tmp_path / "other.so")
    compile_library(files[1], SOURCE.replace("spin", "turn"))
    expected = {}
    with new_sampler(native=True) as sampler:
        for file, work, verb in (files[0], first, "spin"), (files[1], second, "turn"):
            library = ctypes.CDLL(file)
            with spinning(library, work):
                expected[f"{work.__name__} c_{verb} inner_{verb}"] = capture(
                    sampler, f"inner_{verb}"
                )
            _ctypes.dlclose(library._handle)
    assert routes(sampler.recording(), *files) == expected


def test_a_library_whose_file_is_also_mapped_just_below_it_has_names(tmp_path):
    # Too big for any gap, so that the library goes below all else, and the mapping below that.
    size = 256 << 20
    file = compile_library(tmp_path / "libbig.so", f"{SOURCE} char room[{size}];")
    assert in_child(f"""
        import ctypes, threading
        sampler = Sampler(native=True)  # first, so that libdw does not come between them
        library, libc = ctypes.CDLL({file!r}), ctypes.CDLL(None)
        libc.mmap(None, ctypes.c_size_t({size}), {mmap.PROT_READ}, {mmap.MAP_SHARED},
                  os.open({file!r}, os.O_RDONLY), ctypes.c_long(0))
        with open("/proc/self/maps") as maps:
            print(next(line.split()[1] for line in maps if "libbig.so" in line))
        threading.Thread(target=library.c_spin, daemon=True).start()
        while not ctypes.c_int.in_dll(library, "inside").value: time.sleep(0.001)
        with sampler:
            while not any(f.file == {file!r} for f in sampler.recording().functions):
                one(sampler)
        print("inner_spin" in names(sampler))
    """) == ["r--s", "True"]


def test_no_blocking_call_is_interrupted(library):
    def captured_often():
        assert library.c_interruptions() == 0
        return samples(read_timed(sampler), "c_count") >= 500

    with timed_sampler(native=True) as sampler:
        wait_until(captured_often)


def test_a_thread_that_blocks_the_signal_is_not_sent_it(library, path):
    def work():
        return sampler.sample_now(), library.c_count(10_000_000)

    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])
    try:
        with new_sampler(native=True, threads="current") as sampler:
            for _ in range(5):
                work()
            assert signal.SIGURG not in signal.sigpending()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    assert routes(sampler.recording(), path) == {"work": 5}
    assert "5 of 5 samples have no C frames" in sampler.recording().report()


def test_the_programs_handler_is_left_alone():
    def handler(*_):
        received.set()

    received, sampler = threading.Event(), new_sampler(native=True)
    try:
        with sampler:
            signal.signal(signal.SIGURG, handler)
            one(sampler)
        assert "took over SIGURG" in " ".join(n.text for n in sampler.recording()._data.info.notes)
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

    in_threads(int)  # the C library sets up handlers with the first thread
    before = traces()
    outer, inner = new_sampler(native=True), new_sampler(native=True)
    with spinning(library, library.c_spin), outer, inner:
        for sampler in outer, inner:
            rounds = capture(sampler)
            assert samples(sampler.recording(), "inner_spin") == rounds
        assert traces() != before
    assert traces() == before


def test_fork_exec_and_small_stacks(path):
    assert in_child(f"""
        import ctypes, threading
        library, sampler = ctypes.CDLL({path!r}), Sampler(native=True)
        def capture():
            thread = threading.Thread(target=library.c_spin)
            thread.start()
            while "inner_spin" not in names(sampler): one(sampler)
            ctypes.c_int.in_dll(library, "released").value = 1
            thread.join()
        sampler.enable()
        if os.fork() == 0:
            capture()
            one(sampler)  # so that this thread's timer is set
            os.execv(sys.executable, [sys.executable, "-Sc", "print(sum(range(10**6)) > 0)"])
        status = os.wait()[1]
        threading.stack_size(256 * 1024)
        capture()
        print(status)
    """) == ["True", "0"]


@pytest.mark.parametrize(("release", "machine"), [("5.4.0-1", "x86_64"), ("6.8.0", "aarch64")])
def test_other_systems_are_refused(monkeypatch, release, machine):
    system = SimpleNamespace(release=release, machine=machine)
    monkeypatch.setattr("fastlsprof._os.unpatched.os.uname", lambda: system)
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
            one(sampler)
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

    with new_sampler(native=True) as sampler, spinning(library, collect):
        rounds = capture(sampler)
    assert routes(sampler.recording(), path, "~") == {
        "collect <garbage collection> c_spin inner_spin": rounds
    }
