"""--subprocesses: every child is counted once, and none is harmed."""

import os
import re
import shutil
import sys
import venv
from textwrap import dedent

import pytest

import fastlsprof
from fastlsprof._run.subprocesses import spool
from support.command_line import Folder
from support.systems import TERMINATED, WINDOWS, marked, needs_fork, needs_proc, needs_windows

WORK = """
def work(times):
    for _ in range(times):
        step()
def step():
    pass
"""
PRELUDE = "import multiprocessing, os, signal, subprocess, sys, time\nfrom work import work\n"
FOLLOW = ("--subprocesses", "-o", "out.prof")


class Project(Folder):
    def follow(self, source, *options, status=0):
        """Run a program that writes no errors, and return what it printed."""
        self.write(PRELUDE + dedent(source))
        ending, output, errors = self.profile(*(options or FOLLOW), "app.py")
        assert (ending, errors) == (status, "")
        return output

    def recording(self):
        return fastlsprof.load(self.path / "out.prof")

    def steps(self):
        """The name and the calls of step() of each process that made any, fewest first."""
        threads = self.recording().threads
        found = ((f.calls, t.name) for t in threads for f in t.functions if f.name == "step")
        return [(name.partition(":")[0].partition(" (pid ")[0], n) for n, name in sorted(found)]

    def notes(self):
        return [note.text.partition(":")[0] for note in self.recording()._data.info.notes]


@pytest.fixture
def project(tmp_path, monkeypatch):
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    project = Project(tmp_path)
    project.write(WORK, "work.py")
    yield project
    assert list(temporary.glob("fastlsprof*")) == []


@pytest.mark.parametrize("method", ["spawn", *marked(needs_fork, "fork", "forkserver")])
def test_multiprocessing(project, method):
    project.follow(f"""
        from concurrent.futures import ProcessPoolExecutor
        if __name__ == "__main__":
            work(1)
            context = multiprocessing.get_context({method!r})
            context.Process(target=work, args=[2], name="never joined").start()
            with ProcessPoolExecutor(1, context) as executor:
                executor.submit(work, 3).result()
            with context.Pool(1) as pool:  # terminates its worker
                pool.apply(work, [4])
    """)
    kind = method.title().replace("server", "Server")
    assert project.steps() == [
        ("MainProcess", 1),
        ("never joined", 2),
        (f"{kind}Process-2", 3),
        (f"{kind}PoolWorker-3", 4),
    ]
    assert project.notes() == []


@needs_fork
def test_forks_however_they_end(project):
    output = project.follow("""
        work(1)
        endings = [sys.exit, os._exit, lambda _: signal.raise_signal(signal.SIGTERM)]
        for times, end in enumerate(endings, 2):
            if not os.fork():
                work(times)
                if not os.fork():
                    work(times * 10)
                    os._exit(0)
                os.wait()
                end(times)
            print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
    """)
    assert output.split() == ["2", "3", "-15"]
    assert project.steps() == [("MainProcess", 1), *(("app.py", n) for n in (2, 3, 4, 20, 30, 40))]
    assert project.notes() == []


def test_scripts_modules_commands_and_grandchildren(project):
    project.write("import work; work.work(int(__import__('sys').argv[1]))", "job.py")
    project.follow(
        """
        forking = {"preexec_fn": os.getpid} if hasattr(os, "fork") else {}
        subprocess.run([sys.executable, "job.py", "1"], **forking)
        subprocess.run([sys.executable, "-m", "job", "2"])
        subprocess.run([sys.executable, "-c", '''if True:
            import subprocess, sys, work
            work.work(3)
            subprocess.run([sys.executable, "job.py", "4"])'''])
        subprocess.run("exit", shell=True, **forking)
        """,
        *(*FOLLOW, "--tree", "--no-builtins", "--clock", "cpu"),
    )
    assert project.steps() == [("job.py", 1), ("job", 2), ("python", 3), ("job.py", 4)]
    recording = project.recording()
    assert project.notes() == []  # as there would be for different clocks
    assert recording.tree is not None
    assert recording._data.info.clock == "cpu"
    assert [f for f in recording.functions if f.file == "~"] == []


@pytest.mark.parametrize("customize", [None, "print('customized')", "raise ValueError('no')"])
def test_children_behave_as_they_do_unprofiled(project, monkeypatch, customize):
    if customize:
        project.write(customize, "site/sitecustomize.py")
    project.write("print('my own json')", "json.py")
    project.write(
        """
        import json, os, pickle, signal, sys
        print(sys.path, sys.argv, sys.modules.get("sitecustomize"))
        print(signal.getsignal(signal.SIGTERM), pickle.loads(pickle.dumps(os._exit)) is os._exit)
        raise KeyError
        """,
        "job.py",
    )
    project.write("""
        import os, subprocess, sys
        os.environ["PYTHONPATH"] = os.environ.get("PYTHONPATH", "") + os.pathsep + "site"
        print(subprocess.run([sys.executable, "-X", "dev", "job.py"]).returncode)
    """)
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(fastlsprof.__path__[0]))
    assert project.profile(*FOLLOW, "app.py") == project.python("app.py")
    assert len(project.recording().threads) == 2


def test_children_that_are_missed_are_counted(project):
    output = project.follow("""
        def start(code, **options):
            child = subprocess.Popen([sys.executable, "-uc", code], stdout=-1, **options)
            print(child.stdout.readline().decode().strip())
            return child
        kill = "os.kill(os.getpid(), 9)"
        if os.name == "nt":  # as if from outside, since the program's own request lets it save
            kill = "import ctypes; ctypes.windll.kernel32.TerminateProcess(ctypes.c_void_p(-1), 9)"
        start(f"import os; print('killed'); {kill}").wait()
        reader, writer = os.pipe()  # stays open until this process has ended
        start("import sys; print('outlives'); sys.stdin.read()", stdin=reader)
        os.mkdir("site")
        with open("site/sitecustomize.py", "w") as file:
            file.write("import sys; sys.modules['fastlsprof._core'] = None")
        os.environ["PYTHONPATH"] += os.pathsep + "site"
        start("print('cannot import')").wait()
        work(1)
    """)
    assert output.splitlines() == ["killed", "outlives", "cannot import"]
    assert project.notes() == ["3 child processes are missing"]
    text = project.recording()._data.info.notes[0].text
    assert re.findall(r"python \(pid \d+\): ([^;,]*)[;,]", text) == [
        "could not import this copy of fastlsprof",
        "ended with no chance to save" if WINDOWS else "the program sent it SIGKILL",
        "still running when the program ended",
    ]
    assert project.steps() == [("MainProcess", 1)]


@pytest.mark.parametrize(
    ("ending", "status"),
    [("sys.exit(3)", 3), ("os._exit(4)", 4), ("signal.raise_signal(15)", TERMINATED)],
)
def test_the_first_process_reports_however_it_ends(project, ending, status):
    child = "os.wait() if os.fork() else sys.exit(work(7))"
    if WINDOWS:
        child = "subprocess.run([sys.executable, '-c', 'import work; work.work(7)'])"
    source = f"{child}\n{ending}"
    output = project.follow(source, "--subprocesses", "-n", "0", status=status)
    assert output.count("MainProcess: MainThread") == 1
    assert "(pid" in output


@pytest.mark.parametrize("profiler", ["cProfile", "fastlsprof"])
def test_a_child_that_is_a_profiler_keeps_its_own_profile(project, profiler):
    project.write("import work; work.work(6)", "job.py")
    project.follow(f"subprocess.run([sys.executable, *'-m {profiler} -o own.prof job.py'.split()])")
    assert [row[1] for key, row in project.stats("own.prof").items() if key[2] == "step"] == [6]


def test_a_missing_module_leaves_nothing(project):
    assert project.profile(*FOLLOW, "-m", "absent")[0] == 1
    assert not (project.path / "out.prof").exists()


def test_a_failed_delivery_fails_the_run(project):
    (project.path / "gone").mkdir()
    project.write("import os; os.rmdir('gone')")
    status, _, errors = project.profile("--subprocesses", "-o", "gone/out.prof", "app.py")
    assert status == 1
    assert "cannot write" in errors


@needs_fork
def test_without_the_flag_a_late_fork_leaves_the_output_alone(project):
    source = """
        reader, writer = os.pipe()
        if not os.fork():
            os.close(writer)
            os.read(reader, 1)  # until the parent has ended
            work(5)
        work(1)
    """
    project.follow(source, "-o", "out.prof")
    assert project.steps() == [("MainThread", 1)]


@pytest.mark.parametrize(
    ("python", "stop"),
    [
        ("sys.executable", "child.terminate()"),
        ("sys.executable", "os.kill(child.pid, signal.SIGTERM)"),
        *marked(needs_proc, ("sys.executable", "child.kill(); assert child.wait() == -9")),
        *marked(
            needs_windows,
            ("'env/Scripts/python.exe'", "child.kill()"),
        ),
    ],
)
def test_a_child_that_the_program_terminates_saves_first(project, monkeypatch, python, stop):
    if "env/" in python:
        monkeypatch.setattr(shutil, "copy2", shutil.copy)  # Wine 8 lacks CopyFile2.
        venv.create(project.path / "env")
    project.follow(f"""
        spool = sys.modules["fastlsprof._run.subprocesses.spool"]
        spool.GRACE_SECONDS = spool.PATIENCE_SECONDS = 50
        code = "import sys, work; work.work(5); print(flush=True); sys.stdin.read()"
        child = subprocess.Popen([{python}, "-c", code], stdin=-1, stdout=-1)
        child.stdout.readline()
        {stop}
        assert child.wait()
    """)
    assert (project.steps(), project.notes()) == ([("python", 5)], [])


def test_a_missing_child_is_named_without_its_arguments(project):
    death = f"signal.raise_signal(signal.{'SIGABRT' if WINDOWS else 'SIGKILL'})"
    project.write(f"import os, signal; print(os.getpid(), end='', flush=True); {death}", "job.py")
    pid = project.follow("""
        subprocess.run([sys.executable, "-m", "job", "secret"])
    """)
    (note,) = project.recording()._data.info.notes
    assert note.text.startswith(f"1 child process is missing: job (pid {pid}): ended with no")
    assert "secret" not in note.text


@needs_fork
def test_sigterm_at_any_line_of_a_childs_own_ending(project):
    """A pool tells its worker to exit, and terminates it in the same breath."""
    output = project.follow("""
        import itertools
        (run,) = sys.modules["fastlsprof._run.run"]._runs
        def terminate_at(line, lines=itertools.count()):
            def trace(frame, event, _):
                if frame.f_code.co_filename.endswith(("exits.py", "run.py", "child.py")):
                    if (place := (frame.f_code, frame.f_lineno)) not in seen:
                        seen.add(place)
                        if next(lines) == line: signal.raise_signal(signal.SIGTERM)
                    return trace
            seen = set()
            sys.settrace(trace)
        for line in itertools.count():
            if not os.fork():
                work(1)
                terminate_at(line)
                os._exit(run.finish())  # As an exit handler it would be hidden from the trace.
            if os.wait()[1] != signal.SIGTERM: break
        print(line + 1)
    """)
    assert int(output) > 20
    assert (project.steps(), project.notes()) == ([("app.py", 1)] * int(output), [])


@needs_fork
def test_a_worker_that_gets_sigterm_twice(project):
    """As Celery's do: the handler restores the default, and starts an exit."""
    project.follow("""
        def on_sigterm(*_):
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            sys.exit()
        if not os.fork():
            signal.signal(signal.SIGTERM, on_sigterm)
            work(3)
            try:
                signal.raise_signal(signal.SIGTERM)
            finally:
                signal.raise_signal(signal.SIGTERM)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGTERM
    """)
    assert (project.steps(), project.notes()) == ([("app.py", 3)], [])


@pytest.mark.skipif(sys.platform != "linux", reason="needs PR_SET_PDEATHSIG")
@pytest.mark.parametrize(
    ("wait", "steps"),
    [
        ("os.write(writer, b'.'); time.sleep(30)", [("app.py", 3)]),
        # One C call that never lets a Python handler run.
        ("sum(chain(map(os.write, [writer], [b'.']), repeat(0)))", []),
    ],
)
def test_a_worker_that_is_killed_with_the_thread_that_forked_it(project, wait, steps):
    """As Celery's recycled workers are."""
    project.follow(f"""
        import ctypes, threading, warnings
        from itertools import chain, repeat
        warnings.simplefilter("ignore")
        sys.modules["fastlsprof._os.exits"].GRACE_SECONDS = {5 if steps else 0}
        reader, writer = os.pipe()
        def supervise():
            if not os.fork():
                ctypes.CDLL(None).prctl(1, ctypes.c_ulong(signal.SIGKILL))  # PR_SET_PDEATHSIG
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
                work(3)
                {wait}
            os.read(reader, 1)
        supervisor = threading.Thread(target=supervise)
        supervisor.start()
        supervisor.join()
        assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGKILL
    """)
    assert project.steps() == steps


@needs_fork
def test_execs_that_fail_and_succeed(project):
    project.follow("""
        def fail():
            os.close(os.open("junk", os.O_CREAT, 0o755))
            try:
                os.execv("junk", ["junk"])
            except OSError:
                work(1)
        if not os.fork():
            work(1)
            fail()
            os.execv(sys.executable, [sys.executable, "-c", "import work; work.work(3)"])
        os.wait()
        fail()
        subprocess.run([sys.executable, "-c", "import work; work.work(4)"])
        os.execlp("true", "true")
    """)
    assert project.steps() == [("MainProcess", 1), ("app.py", 2), ("python", 3), ("python", 4)]
    assert project.notes() == []
    assert not [f.name for f in project.recording().functions if "fastlsprof/_" in f.file]


def test_the_resource_tracker_of_another_library_is_no_child(project):
    project.write("def main(): print(flush=True); open(0).read()", "pool/resource_tracker.py")
    source = """
        command = [sys.executable, "-c", "from pool.resource_tracker import main; main()"]
        subprocess.Popen(command, stdin=os.pipe()[0], stdout=-1).stdout.readline()
    """
    for options in FOLLOW, FOLLOW[1:]:
        project.follow(source, *options)
        assert project.notes() == []


@pytest.mark.parametrize(
    ("start", "is_python"),
    [
        ("p = multiprocessing.get_context('spawn').Process(); p.start(); p.join()", True),
        ("subprocess.run([sys.executable, '-c', ''])", True),
        ("subprocess.run([sys.executable, '-c', ''], close_fds=False)", True),
        *marked(needs_windows, ("subprocess.run(f'\"{sys.executable}\" -c 0', shell=True)", True)),
        ("subprocess.run('echo python', shell=True)", False),
        *marked(
            needs_fork,
            ("os.wait() if os.fork() else os._exit(0)", True),
            ("subprocess.run(['true'], preexec_fn=os.getpid)", False),
            ("os.spawnlp(os.P_WAIT, 'true', 'true')", False),
        ),
    ],
)
def test_without_the_flag_python_children_bring_a_hint(project, start, is_python):
    project.follow(f"if __name__ == '__main__': {start}", "-o", "out.prof")
    codes = [note.code for note in project.recording()._data.info.notes]
    assert codes == ["children-unrecorded"] * is_python
    _, output, errors = project.profile("app.py")
    assert "--subprocesses" not in output
    assert errors.count("add --subprocesses") == errors.count("\n") == is_python


def test_a_childs_profile_is_not_opened_until_its_renaming_is_over(tmp_path, monkeypatch):
    """Windows would refuse. Here the child stops short of its last step until the parent waits."""
    with fastlsprof.Profile() as profile:
        dedent("")
    folder, waits = spool.Spool(str(tmp_path)), []
    folder.announce(ticket := folder.new_ticket(), "child")
    folder.begin_saving(ticket)
    last_step = []
    with monkeypatch.context() as patch:
        patch.setattr(spool.os, "unlink", last_step.append)
        folder.hand_in(ticket, profile.recording()._data)
    monkeypatch.setattr(spool.time, "sleep", lambda _: waits.append(os.unlink(*last_step)))
    profiles, missing = folder.collect()
    assert (len(waits), len(profiles), missing) == (1, 1, [])


def test_a_worker_that_is_started_from_the_original_arguments(project):
    project.follow("""
        if os.environ.get("WORKER"):
            work(5)
        else:
            subprocess.run([sys.executable, *sys.orig_argv[1:]], env={**os.environ, "WORKER": "1"})
    """)
    assert (project.steps(), project.notes()) == ([("app.py", 5)], [])


@needs_fork
def test_a_kill_waits_for_a_child_that_is_saving(project):
    project.follow("""
        Spool = sys.modules["fastlsprof._run.subprocesses.spool"].Spool
        reader, writer = os.pipe()
        if not (pid := os.fork()):
            def once_killed(spool, *arguments, hand_in=Spool.hand_in):
                os.write(writer, b"!")
                while not os.path.exists(f"{spool.folder}/{os.getpid()}.killed"):
                    time.sleep(0.01)
                hand_in(spool, *arguments)
            Spool.hand_in = once_killed
            work(5)
            os._exit(0)
        os.read(reader, 1)
        os.kill(pid, signal.SIGKILL)
        os.wait()
    """)
    assert (project.steps(), project.notes()) == ([("app.py", 5)], [])
