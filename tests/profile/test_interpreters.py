"""Free-threaded builds, and subinterpreters."""

import sys
import sysconfig
import textwrap

import pytest

from support import INTERPRETERS, PRELUDE, run_isolated


@pytest.fixture(params=[False, True], ids=["shared", "isolated"])
def with_interpreters(request, hook):
    pytest.importorskip("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    settings = f"ISOLATED, PRELUDE = {request.param}, {PRELUDE.format(hook=hook)!r}"
    return lambda source: run_isolated(settings + INTERPRETERS + textwrap.dedent(source), hook)


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free threading")
def test_the_gil_stays_off_and_parallel_counts_are_exact(hook):
    source = """
        import threading
        meet = threading.Barrier(4)
        def work():
            meet.wait()
            for _ in range(50_000): leaf()
        with Profile(threads="all", tree=True) as profile:
            threads = [threading.Thread(target=work) for _ in range(4)]
            for thread in threads: thread.start()
            for thread in threads: thread.join()
        parts = profile.recording().threads
        print(sys._is_gil_enabled(), counts(profile)["leaf"])
        print([f.calls for part in parts for f in part.functions if f.name == "leaf"])
    """
    assert run_isolated(source, hook).splitlines() == ["False 200000", str([50_000] * 4)]


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free threading")
def test_threads_that_first_enter_a_function_together_lose_no_lines():
    source = """
        import threading
        TEXT, meet = "lambda: len('')", threading.Barrier(4)
        functions = [eval(compile(TEXT, "/project/new.py", "eval")) for _ in range(3000)]
        def work():
            for index, function in enumerate(functions):
                if index % 8 == 0: meet.wait()
                function()
        with Profile(threads="all", lines=True, only=["__main__", "/project"]) as profile:
            threads = [threading.Thread(target=work) for _ in range(4)]
            for thread in threads: thread.start()
            for thread in threads: thread.join()
        print(sum(f.calls for f in profile.recording().lines.functions if f.name == "<lambda>"))
    """
    assert run_isolated(source) == "12000"


def test_a_second_instance_of_the_module_counts_alike(hook):
    source = f"""
        import importlib.util
        def load():
            spec = importlib.util.find_spec("fastlsprof._core")
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return module.Profiler
        def descend(depth): return len("") or depth and descend(depth - 1)
        for Profiler in fastlsprof.Profiler, load(), load(), fastlsprof.Profiler:
            profile = Profiler(hook={hook!r})
            profile.enable()
            for _ in range(50): descend(3)
            profile.disable()
            print(sorted(entry[1:3] for entry in profile.getstats()))
    """
    assert run_isolated(source, hook).splitlines() == [str([(1, 0), (200, 0), (200, 150)])] * 4


def test_each_interpreter_profiles_itself(with_interpreters):
    source = """
        one, two = create(), create()
        with Profile(threads="all") as profile:
            run(one, "profile = Profile(threads='all'); profile.enable(); leaf()")
            run(two, "profile = Profile(threads='all'); profile.enable(); leaf(); leaf()")
            for _ in range(5): leaf()
            for each in one, two:
                run(each, "profile.disable(); print(counts(profile)['leaf'])")
                interpreters.destroy(each)
            leaf()
        print(counts(profile)["leaf"])
    """
    assert with_interpreters(source).split() == ["1", "2", "6"]


def test_a_filter_leaves_the_frames_of_other_interpreters_alone(with_interpreters):
    source = """
        interpreter = create()
        def visit():
            run(interpreter, "p = Profile(threads='all', only='__main__'); p.runcall(leaf)")
            run(interpreter, "p = fastlsprof.Profile(lines=True); p.runcall(leaf); p.recording()")
        visit()
        interpreters.destroy(interpreter)
        print("done")
    """
    assert with_interpreters(source) == "done"


def test_interpreters_profile_at_once_on_threads_of_their_own(with_interpreters):
    source = """
        import threading
        WORK = '''
        with Profile() as profile:
            for _ in range({0}): leaf()
        os.write(1, b"%d " % (counts(profile)["leaf"] - {0}))
        '''
        def work(calls):
            interpreter = create()
            run(interpreter, WORK.format(calls))
            interpreters.destroy(interpreter)
        threads = [threading.Thread(target=work, args=[n]) for n in (50_000, 70_000)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
    """
    assert with_interpreters(source) == "0 0"


@pytest.mark.parametrize("threads", ["current", "all"])
def test_an_interpreter_is_destroyed_with_its_profiler_enabled(with_interpreters, threads):
    source = f"""
        with Profile() as profile:
            for _ in range(2):
                interpreter = create()
                run(interpreter, "Profile(threads={threads!r}, tree=True).enable(); leaf()")
                interpreters.destroy(interpreter)
                leaf()
        print(counts(profile)["leaf"])
    """
    assert with_interpreters(source) == "2"
