"""The program is not harmed by being sampled. Each test has a child process to itself."""

import platform
import sys
import sysconfig

import pytest

from support import INTERPRETERS, PRELUDE, run_isolated
from support.emulation import FIRST_THREADS
from support.sampled import CHILD_PRELUDE, in_child, needs_sampling
from support.systems import needs_fork, needs_proc, needs_signals, needs_windows


def test_without_sampling_the_rest_of_the_package_works():
    source = """
        vars(fastlsprof._core).pop("Sampler", None)
        try: fastlsprof.Sampler()
        except NotImplementedError as error: print(error)
        with Profile() as profile: leaf()
        print(counts(profile)["leaf"])
    """
    lines = run_isolated(source).splitlines()
    assert lines == ["sampling needs a 64-bit Python on Linux, Windows or macOS", "1"]


@needs_sampling
@needs_windows
def test_a_stale_pointer_leaves_a_guard_page_alone():
    """find_frame reads 512 bytes from wherever the third field of an object points."""
    source = """
        import ctypes
        from ctypes import byref, c_size_t, c_ulong, c_void_p
        COMMIT, READ_WRITE, GUARD, PAGE = 0x3000, 4, 0x100, 4096
        kernel = ctypes.WinDLL("kernel32")
        kernel.VirtualAlloc.restype = c_void_p
        page = kernel.VirtualAlloc(None, c_size_t(2 * PAGE), COMMIT, READ_WRITE) + PAGE
        class Holder: __slots__ = "a", "b", "c"
        holder = Holder()
        pointer = c_void_p.from_address(id(holder) + Holder.__basicsize__ - 8)
        gc.disable()  # which would take it for an object
        def protect(protection):
            old = c_ulong()
            assert kernel.VirtualProtect(c_void_p(page), c_size_t(PAGE), protection, byref(old))
            return old.value
        def find(address):
            pointer.value = address
            try: return fastlsprof._core.Subscription.find_frame(holder, leaf)
            finally: pointer.value = None
        for address in page - 4, page + 64:  # across the edge, and within
            c_void_p.from_address(address).value = id(leaf)
            print(find(address))
            protect(READ_WRITE | GUARD)
            print(find(address), protect(READ_WRITE) == READ_WRITE | GUARD)
    """
    assert run_isolated(source).split() == ["0", "-1", "True"] * 2


@needs_sampling
@needs_signals
def test_blocking_calls_in_c_are_not_interrupted():
    source = """
        import ctypes, threading
        libc, returned = ctypes.CDLL(None), []
        def nanosleep(): returned.append(libc.nanosleep((ctypes.c_long * 2)(1000, 0), None))
        def poll(): returned.append(libc.poll(None, 0, -1))
        for call in nanosleep, poll: threading.Thread(target=call, daemon=True).start()
        with TimedSampler() as sampler:
            while min(samples(sampler, "nanosleep", "poll")) < 100 and not returned:
                time.sleep(0.01)
        print(returned)
    """
    assert in_child(source) == ["[]"]


@needs_sampling
@needs_signals
@pytest.mark.parametrize(
    ("timer", "signal"), [("REAL", "SIGALRM"), ("PROF", "SIGPROF"), ("VIRTUAL", "SIGVTALRM")]
)
def test_the_programs_handlers_and_timers_go_on(timer, signal):
    source = f"""
        import signal
        received = []
        signal.signal(signal.{signal}, lambda *_: received.append(1))
        def receive_three():
            received.clear()
            while len(received) < 3: sampler.sample_now()
        signal.setitimer(signal.ITIMER_{timer}, 0.002, 0.002)
        with TimedSampler() as sampler: receive_three()
        receive_three()
        print(signal.setitimer(signal.ITIMER_{timer}, 0)[1])
    """
    assert in_child(source) == ["0.002"]


@needs_sampling
@needs_signals
def test_a_signal_that_the_program_blocks_waits_for_it():
    source = """
        import signal
        with Sampler() as sampler:
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
            os.kill(os.getpid(), signal.SIGTERM)
            one(sampler)
            print(signal.sigwait([signal.SIGTERM]).name)
    """
    assert in_child(source) == ["SIGTERM"]


@needs_sampling
@needs_proc
def test_no_file_is_kept_open_and_no_thread_is_left():
    source = """
        reader, writer = os.pipe()
        with Sampler():
            os.close(writer)
            print(os.read(reader, 1), os.dup(0) == writer)
        print(len(os.listdir("/proc/self/task")))
    """
    assert in_child(source) == ["b''", "True", str(FIRST_THREADS)]


@needs_sampling
@needs_fork
@pytest.mark.parametrize("options", ["", "threads='current'"])
def test_both_sides_of_a_fork_go_on_and_python_does_not_warn(options):
    source = f"""
        with Sampler({options}) as sampler, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DeprecationWarning)
            pid = os.fork()
            one(sampler) if pid else two(sampler)
        if pid: print(os.waitpid(pid, 0)[1])
        print(*samples(sampler, "one", "two"), len(caught), flush=True)
    """
    assert in_child(source) == ["0", "1", "0", "0", "1", "0", "0"]


@needs_sampling
@needs_fork
def test_the_time_in_a_fork_is_sampled():
    source = """
        waits = []
        def fork():
            if not (pid := os.fork()): os._exit(0)
            waits.append(pid)
        os.register_at_fork(before=lambda: time.sleep(0.005))  # once the sampler has paused
        with TimedSampler(0.001) as sampler: fork()
        os.waitpid(waits[0], 0)
        print(samples(sampler, "fork") >= [5])
    """
    assert in_child(source) == ["True"]


@needs_sampling
@needs_proc
def test_exec_leaves_nothing_behind():
    source = """
        (sampler := TimedSampler()).enable()
        one(sampler)
        after = "import os, time; time.sleep(0.01); print(len(os.listdir('/proc/self/task')))"
        os.execv(sys.executable, [sys.executable, "-S", "-c", after])
    """
    assert in_child(source) == [str(FIRST_THREADS)]


@needs_sampling
@pytest.mark.parametrize(
    "start", ["start()", "atexit.register(start)", "TimedSampler().enable(); gc.collect(); start()"]
)
def test_exit_while_enabled(start):
    source = f"""
        import atexit, threading
        def forever():
            while True: time.sleep(0.005)
        threading.Thread(target=forever, daemon=True).start()
        def start():
            (sampler := TimedSampler()).enable()
            two(sampler)
            print("sampling")
        {start}
    """
    assert in_child(source) == ["sampling"]


@needs_sampling
@pytest.mark.parametrize("isolated", [False, True], ids=["shared", "isolated"])
def test_each_interpreter_samples_itself_and_may_end_while_it_does(isolated):
    pytest.importorskip("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    prelude = PRELUDE.format(hook=None) + CHILD_PRELUDE
    inner = """if True:
        (sampler := TimedSampler()).enable()
        def inner(): two(sampler), os.write(%d, b"."), os.read(%d, 1)
        inner()
        print(*names(sampler) & {"outer", "one", "two"})
    """
    source = f"""
        import threading
        ISOLATED, PRELUDE = {isolated}, {prelude!r}
        exec({INTERPRETERS!r})
        (arrived, arrive), (sampled, go_on) = os.pipe(), os.pipe()
        def sample_during_inner(): os.read(arrived, 1), one(sampler), os.write(go_on, b".")
        def outer():
            interpreter = create()
            run(interpreter, {inner!r} % (arrive, sampled))
            interpreters.destroy(interpreter)
        with TimedSampler() as sampler:
            threading.Thread(target=sample_during_inner, daemon=True).start()
            outer()
        print(*sorted(names(sampler) & {{"outer", "inner", "one"}}))
    """
    assert in_child(source) == ["two", "one", "outer"]


@needs_sampling
@pytest.mark.skipif(sysconfig.get_config_var("Py_GIL_DISABLED"), reason="has another object header")
@pytest.mark.parametrize("link", [0x1_0460_0AB0, 0x7F12_3460_0AB0], ids=["macos", "linux"])
def test_code_that_starts_with_a_link_of_a_free_list_gives_no_name(link):
    source = f"""
        import ctypes, threading
        arrived, gate = threading.Lock(), threading.Lock()
        def held(): arrived.release(), gate.acquire()
        arrived.acquire(), gate.acquire()
        threading.Thread(target=held, daemon=True).start()
        arrived.acquire()
        first_word = ctypes.c_uint64.from_address(id(held.__code__))
        count, first_word.value = first_word.value, {link}
        with Sampler() as sampler:
            one(sampler)
            print("held" in names(sampler))
            first_word.value = 2**32 + 1  # immortal, and held by an extension for an older Python
            one(sampler)
            print("held" in names(sampler))
        first_word.value = count
        gate.release()
    """
    assert in_child(source) == ["False", "True"]


# As a container's runtime would, the child makes some system calls fail for itself.
FORBID = """
        import ctypes, errno, struct
        PROCESS_VM_READV, PREAD = 310, 17
        def forbid(number):
            LOAD_NUMBER, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
            FAIL, ALLOW = 0x50000 | errno.EPERM, 0x7FFF0000
            steps = [(LOAD_NUMBER, 0, 0, 0), (JUMP_IF_EQUAL, 0, 1, number),
                     (RETURN, 0, 0, FAIL), (RETURN, 0, 0, ALLOW)]
            code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *s) for s in steps))
            program = struct.pack("HP", len(steps), ctypes.addressof(code))
            prctl, long = ctypes.CDLL(None).prctl, ctypes.c_long
            NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER = 38, 22, 2
            assert prctl(NO_NEW_PRIVILEGES, long(1), long(0), long(0), long(0)) == 0
            assert prctl(SET_SECCOMP, long(FILTER), program) == 0
"""

needs_x86_64 = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="numbers Linux's system calls"
)


@needs_sampling
@needs_x86_64
def test_sampling_works_where_process_vm_readv_is_forbidden():
    source = """
        forbid(PROCESS_VM_READV)
        os.environ["FASTLSPROF_SECCOMP"] = "ignore"  # so that it is tried
        print(ctypes.CDLL(None).syscall(PROCESS_VM_READV, os.getpid(), *[ctypes.c_long(0)] * 5))
        with Sampler() as sampler: one(sampler)
        print(*samples(sampler, "one"))
    """
    assert in_child(FORBID + source) == ["-1", "1"]


@needs_sampling
@needs_x86_64
def test_enable_refuses_where_memory_cannot_be_read_at_all():
    source = """
        sampler = Sampler()
        forbid(PROCESS_VM_READV)
        forbid(PREAD)
        for _ in range(2):
            try: sampler.enable()
            except PermissionError as error: print("cannot start sampling" in str(error))
        print(len(os.listdir("/proc/self/task")))
    """
    assert in_child(FORBID + source) == ["True", "True", "1"]
