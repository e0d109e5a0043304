"""Continuous, --every and --dump-on, in processes of their own."""

import gzip
import os
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise
from pathlib import Path
from textwrap import dedent
from urllib.parse import parse_qsl, urlsplit

import pytest

import fastlsprof
from fastlsprof import Continuous, Profile, Scopes, scope
from fastlsprof._run.period_files import Pattern
from fastlsprof._run.periods import PERIODS_OF_GRACE, Periods
from fastlsprof._run.run import PERIOD
from support import PATIENCE
from support.command_line import Folder
from support.sampled import needs_sampling
from support.systems import TERMINATED, WINDOWS, needs_fork, needs_signals, needs_windows
from support.third_party import need

PRELUDE = """\
import glob, os, signal, sys, time
import fastlsprof
from fastlsprof import Continuous, Profile, Sampler, Scopes, scope
from rounds import on_request, sample_now, stop_timers
stop_timers()
PATTERN = "p-{pid}-{time}.prof"
def files(): return glob.glob(f"p-{os.getpid()}-*")
@scope("step")
def step(): sample_now(), time.sleep(0.001)
def until(condition):
    steps = 0
    while not condition():
        step()
        steps += 1
    return steps
"""
SAMPLER = pytest.param("on_request(Sampler())", marks=needs_sampling, id="Sampler()")
RECORDERS = ["Profile()", "Scopes()", SAMPLER]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path).with_rounds()


def run(folder, source, *options):
    folder.write(PRELUDE + dedent(source))
    command = ("-m", "fastlsprof", *options) if options else ()
    return folder.python("-W", "error", *command, "app.py")


def periods(folder, pid="*"):
    return [fastlsprof.load(path) for path in sorted(folder.path.glob(f"p-{pid}-*"))]


def calls(recordings, name="step"):
    return sum(f.calls for each in recordings for f in each.functions if f.name == name)


@pytest.mark.parametrize("recorder", RECORDERS)
def test_periods_follow_each_other_and_show_only_the_program(folder, recorder):
    source = f"""
        steps = written = 0
        def output(period):
            global written
            period.save(f"p-0-{{written:06}}.prof")
            written, enough = written + 1, steps + 2
            # An empty period is not written, so the next one is held open for a whole step.
            while written < 4 and steps < enough: time.sleep(0.001)
        with Continuous({recorder}, 0.03, output):
            while written < 4:
                step()
                steps += 1
        print(steps)
    """
    status, output, errors = run(folder, source)
    assert (status, errors) == (0, "")
    written = periods(folder)
    assert len(written) >= 4
    assert calls(written) == int(output)
    assert all(abs(a.started + a.duration - b.started) < 1e-5 for a, b in pairwise(written[:4]))
    assert all(a.started + a.duration < b.started + 1e-5 for a, b in pairwise(written))
    assert {track.name for period in written for track in period.threads} == {"MainThread"}
    assert not [f for each in written for f in each.functions if "repeater" in f.file]


@needs_sampling
def test_a_tag_holds_from_one_period_to_the_next(folder):
    source = """
        with fastlsprof.tag(route="/orders"), Continuous(on_request(Sampler()), 0.03, PATTERN):
            until(lambda: len(files()) >= 3)
    """
    assert run(folder, source) == (0, "", "")
    for period in periods(folder):
        assert [dict(track.id.tags) for track in period._data.tracks] == [{"route": "/orders"}]


SEND_SIGTERM = "signal.raise_signal(15)" if WINDOWS else "os.kill(os.getpid(), 15)"
ENDINGS = {
    "pass": 0,
    "sys.exit(3)": 3,
    "os._exit(4)": 4,
    f"{SEND_SIGTERM}; time.sleep(60)": TERMINATED,
    f"signal.signal(15, lambda *_: sys.exit(5)); {SEND_SIGTERM}; time.sleep(60)": 5,
    # On Windows the caller ends with 0, and the new program is another process.
    "os.execv(sys.executable, [sys.executable, '-c', 'exit(6)'])": 0 if WINDOWS else 6,
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("options", [(), ("--every=1000", "-op-{pid}-{time}.prof")])
def test_the_last_period_is_written_however_the_process_ends(folder, ending, options):
    start = "pass" if options else "Continuous(Profile(), 1000, PATTERN).start()"
    assert run(folder, f"{start}; step(); {ending}", *options) == (ENDINGS[ending], "", "")
    assert [calls([period]) for period in periods(folder)] == [1]


@pytest.mark.parametrize("ending", list(ENDINGS)[2:4])
@pytest.mark.parametrize("stop", ["", ".__enter__().stop()"])
def test_the_command_still_gets_its_own_profile(folder, ending, stop):
    source = f"c = Continuous(Scopes(), 1000, PATTERN); c.start(); step(); c{stop}; {ending}"
    assert run(folder, source, "-o", "out.prof") == (ENDINGS[ending], "", "")
    assert calls(periods(folder)) == folder.calls()["step"] == 1


def test_periods_go_on_after_an_exec_that_fails(folder):
    source = """
        open("bad", "w").close(); os.chmod("bad", 0o755)
        Continuous(Scopes(), 0.02, PATTERN).start()
        try: os.execv("bad", ["bad"])
        except OSError: print(until(lambda: len(files()) >= 2))
    """
    status, output, errors = run(folder, source)
    assert (status, int(output), errors) == (0, calls(periods(folder)), "")


@needs_fork
@pytest.mark.parametrize("recorder", RECORDERS)
def test_a_forked_child_starts_empty_and_has_periods_of_its_own(folder, recorder):
    source = f"""
        @scope("inherited")
        def inherited(): sample_now()
        Continuous({recorder}, 0.05, PATTERN).start()
        inherited()
        if (child := os.fork()) == 0:
            step()
            until(files)
            os._exit(0)
        os.waitpid(child, 0)
        until(files)
        print(os.getpid(), child)
    """
    status, output, errors = run(folder, source)
    assert (status, errors) == (0, "")  # so no warning about threads
    parent, child = (periods(folder, pid) for pid in output.split())
    assert (calls(parent, "inherited"), calls(child, "inherited")) == (1, 0)
    assert calls(child) > 0


@needs_fork
def test_forks_in_the_middle_of_periods_lose_nothing_and_give_no_warning(folder):
    source = """
        import fastlsprof._os.worker
        fastlsprof._os.worker.FORK_SECONDS = 60
        with Continuous(Scopes(), 0.002, PATTERN):
            for _ in range(40):
                step()
                if (child := os.fork()) == 0:
                    step()
                    os._exit(0)
                os.waitpid(child, 0)
    """
    assert run(folder, source) == (0, "", "")
    assert calls(periods(folder)) == 80


@needs_fork
def test_a_fork_can_tell_whether_the_kernel_still_counts_a_thread(folder):
    source = """
        import threading
        from fastlsprof._core import thread_lingers
        leave = threading.Event()
        thread = threading.Thread(target=leave.wait)
        thread.start()
        print(thread_lingers(thread.native_id))
        leave.set()
        until(lambda: not thread_lingers(thread.native_id))
        print(thread.is_alive())
    """
    assert run(folder, source) == (0, "True\nFalse\n", "")


@needs_fork
def test_a_fork_does_not_wait_for_ever_for_an_output_that_waits_for_it(folder):
    source = """
        import threading, warnings, fastlsprof._os.worker
        fastlsprof._os.worker.FORK_SECONDS = 0.05
        warnings.simplefilter("ignore")
        lock, seen = threading.Lock(), []
        def output(period):
            seen.append(period)
            with lock: pass
        with Continuous(Scopes(), 0.01, output):
            with lock:
                until(lambda: seen)
                if os.fork() == 0: os._exit(0)
            until(lambda: len(seen) > 2)
        print(os.wait()[1])
    """
    assert run(folder, source) == (0, "0\n", "")


@pytest.mark.parametrize("error", ["OSError('full')", "SystemExit('full')"])
def test_a_failing_output_is_reported_and_recording_goes_on(folder, error):
    source = f"""
        seen = []
        def output(period):
            seen.append(period)
            raise {error}
        with Continuous(Scopes(), 0.005, output):
            until(lambda: len(seen) > 3)
    """
    status, _, errors = run(folder, source)
    assert status == 0
    first, last = errors.splitlines()
    assert first.endswith(": full (recording goes on; 1 to be tried again, 0 lost so far)")
    assert re.fullmatch(
        r"fastlsprof: the profiles of \d+ of the periods were lost: \w+: full", last
    )


def hand_over(count, fails):
    """Run that many periods, each with a scope named by its number. Returns those that arrive."""
    arrived = []

    def output(period):
        (name,) = {s.name for s in period.whole.functions.symbol if s.name.isdigit()}
        if fails(int(name), now):
            raise OSError("down")
        arrived.append(int(name))

    sink = Periods(output)
    sink.open()
    with Scopes() as recorder:
        for now in range(count):
            with scope(str(now)):
                pass
            sink.write(recorder, PERIOD if now < count - 1 else "orderly")
    return arrived, sink.lost


def test_an_outage_loses_only_the_periods_that_it_outlasts(capfd):
    assert hand_over(20, lambda _, now: now < PERIODS_OF_GRACE) == ([*range(20)], 0)
    assert "were lost" not in capfd.readouterr().err
    assert hand_over(20, lambda _, now: now < PERIODS_OF_GRACE + 3) == ([*range(3, 20)], 3)
    assert capfd.readouterr().err.endswith("3 of the periods were lost: OSError: down\n")


@pytest.mark.parametrize("count", [5, 30])
def test_a_period_that_is_always_refused_costs_no_other(count):
    assert hand_over(count, lambda period, _: period == 1) == ([0, *range(2, count)], 1)


def test_keep_counts_the_files_of_all_processes_and_spares_others(tmp_path):
    others = {"p.1-notes.prof", "px1-19700101T000000.000Z.prof", "p.1-19700101T000000.000Z.prof~"}
    for name in *others, "p.9-19700101T000001.000Z.prof", "p.1-19700101T000002.000Z.prof":
        (tmp_path / name).touch()
    with Continuous(Scopes(), 1000, tmp_path / "p.{pid}-{time}.prof", keep=2), scope("step"):
        pass
    (new,) = set(os.listdir(tmp_path)) - others - {"p.1-19700101T000002.000Z.prof"}
    assert len(os.listdir(tmp_path)) == len(others) + 2
    assert WINDOWS or (tmp_path / new).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("output", "keep"), [("{time}", 0), (print, 1)])
def test_a_bad_keep_is_refused(output, keep):
    with pytest.raises(ValueError, match=r"^keep "):
        Continuous(Profile(), 1, output, keep=keep)


FILES = "-op-{pid}-{time}.prof"


def test_a_period_in_which_the_focus_did_not_run_is_empty(folder):
    source = """
        def wanted(): pass
        wanted()
        until(files)
        step()
    """
    assert run(folder, source, "--every=0.02", FILES, "--focus=wanted") == (0, "", "")
    assert {f.name for each in periods(folder) for f in each.functions} == {"wanted"}


def test_a_focus_that_never_ran_is_reported_at_the_end(folder):
    warning = "fastlsprof: warning: no profile was written, as --focus 'absent' matched nothing\n"
    assert run(folder, "step()", "--every=1000", FILES, "--focus=absent") == (0, "", warning)
    assert not periods(folder)


def test_the_periods_of_subprocesses_name_their_processes(folder):
    folder.write("pass", "helper.py")
    source = "import subprocess; subprocess.run([sys.executable, 'helper.py'])"
    assert run(folder, source, "--every=1000", FILES, "--subprocesses") == (0, "", "")
    whole = fastlsprof.load(*folder.path.glob("p-*"))
    assert {track.id.process for track in whole._data.tracks} == {"MainProcess", "helper.py"}


@pytest.mark.parametrize("workers", [[], ["-n1"]])
def test_pytest_says_that_periods_were_written(folder, workers):
    if workers:
        need("xdist")
    folder.write("def test(): pass", "test_it.py")
    options = "--fastlsprof-options=--every=1000", "--fastlsprof=p-{pid}-{time}.prof"
    status, output, _ = folder.python("-m", "pytest", *options, *workers, "test_it.py")
    assert (status, len(periods(folder))) == (0, 1)
    assert "1 profile written to " in output


@needs_fork
@needs_sampling
def test_periods_come_under_gevent_while_no_greenlet_yields(folder):
    need("gevent")
    source = """
        from gevent import monkey; monkey.patch_all()
        def spin():
            while len(files()) < 2: sum(range(500_000))  # long enough to be asked for the GIL
            sample_now()
        Continuous(Sampler(), 0.02, PATTERN).start()
        child = os.fork()
        spin()
        os.waitpid(child, 0) if child else os._exit(0)
    """
    folder.write(PRELUDE + dedent(source))
    assert folder.python("app.py") == (0, "", "")
    assert len({path.name.split("-")[1] for path in folder.path.glob("p-*")}) == 2
    assert calls(periods(folder), "spin") > 0


@pytest.mark.parametrize(
    ("pattern", "complaint"),
    [
        ("p-{pid}.prof", "needs {time}"),
        ("{time}/p.prof", "needs {time}"),
        ("{time}-{host}", "may hold only"),
        ("{time}-{", "may hold only"),
        ("{pid}/{time}", "may hold only"),
        ("missing/{time}", "cannot write"),
    ],
)
def test_a_bad_pattern_is_refused_at_once(tmp_path, pattern, complaint):
    with pytest.raises(ValueError, match=re.escape(complaint)):
        Continuous(Profile(), 1, tmp_path / pattern)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("every", [0, -1, float("nan"), float("inf")])
def test_a_bad_period_is_refused(every):
    with pytest.raises(ValueError, match="every must be"):
        Continuous(Profile(), every, print)


def test_a_name_that_is_taken_is_never_written_over(tmp_path):
    for content in b"first", b"second":
        Pattern(tmp_path / "{time}").write(86_400.5, content)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        "19700102T000000.500Z": b"first",
        "19700102T000000.501Z": b"second",
    }


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--every=1", "--every needs -o"),
        ("--every=1 -o p.prof", "needs {time}"),
        ("--every=0 -o {time}", "every must be"),
        ("--dump-on=KILL", "invalid choice"),
    ],
)
def test_options_that_make_no_sense_are_refused(folder, options, complaint):
    status, output, errors = run(folder, "print('ran')", *options.split())
    assert (status, output) == (2, "")
    assert complaint in errors


@needs_signals
@pytest.mark.parametrize(
    "options", [[], ["--scopes"], pytest.param(["--sample"], marks=needs_sampling)]
)
def test_a_dump_comes_while_the_main_thread_is_in_a_system_call(folder, options):
    source = """
        import ctypes, shutil, threading
        reader, writer = os.pipe()
        def ask():
            time.sleep(0.05)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR2)
            while not os.path.exists("out.prof"): time.sleep(0.01)
            shutil.copy("out.prof", "dump.prof")
            os.write(writer, b"x")
        @scope("later")
        def later(): sample_now()
        step()
        threading.Thread(target=ask).start()
        print(ctypes.CDLL(None).read(reader, ctypes.create_string_buffer(1), 1))  # no second try
        later()
    """
    assert run(folder, source, "--dump-on=SIGUSR2", "-oout.prof", *options) == (0, "1\n", "")
    dump, whole = ([fastlsprof.load(folder.path / f"{name}.prof")] for name in ("dump", "out"))
    assert calls(dump) == calls(whole) == 1
    assert (calls(whole, "later"), calls(dump, "later")) == (1, 0)
    assert not [f for f in whole[0].functions if "repeater" in f.file]


@needs_windows
def test_ctrl_break_asks_for_a_dump_each_time(folder):
    source = """
        def moved():
            try: os.replace("out.prof", "dump.prof")
            except OSError: return False
            return True
        step()
        for _ in range(2):
            signal.raise_signal(signal.SIGBREAK)
            until(moved)
    """
    assert run(folder, source, "--dump-on=SIGBREAK", "-oout.prof") == (0, "", "")
    assert calls([fastlsprof.load(folder.path / "dump.prof")]) > 0


@needs_signals
@pytest.mark.parametrize("options", [[], ["--view=flat", "-n0"]])
def test_without_a_file_a_dump_goes_to_standard_error(folder, options):
    source = """
        os.dup2(log := os.open("log", os.O_CREAT | os.O_WRONLY), 2)
        os.execv(sys.executable, [sys.executable, "-m", "fastlsprof", *sys.argv[1:], "busy.py"])
    """
    busy = "step(); os.kill(os.getpid(), signal.SIGUSR1)\nwhile not os.path.getsize('log'): pass"
    folder.write(PRELUDE + busy, "busy.py")
    folder.write(PRELUDE + dedent(source))
    status, output, _ = folder.python("app.py", "--dump-on=usr1", "-stottime", *options)
    assert status == 0
    for report in output, (folder.path / "log").read_text():
        assert report.count("posix.kill") == 1


@needs_sampling
def test_a_period_is_written_when_its_source_has_to_be_checked(folder):
    folder.write(f"{PRELUDE}until(files); os.chmod(__file__, 0o600); step()")
    options = "--sample", "--every=0.02", "-op-{pid}-{time}.prof"
    assert folder.profile(*options, "app.py") == (0, "", "")
    assert periods(folder)


def numbers_in(message):
    """The fields of a protocol buffer that are numbers."""
    data, fields = iter(message), {}

    def varint(byte):
        return byte if byte < 0x80 else byte - 0x80 + (varint(next(data)) << 7)

    for key in data:
        value = varint(next(data))
        if key & 7 == 0:
            fields[key >> 3] = value
        else:
            assert len([next(data) for _ in range(value)]) == value
    return fields


@pytest.mark.parametrize("make", [Scopes, lambda: Profile(tree=True)])
def test_a_recording_says_when_it_was_made(make):
    before = time.time()
    with make() as recorder, scope("nap"):
        time.sleep(0.01)
    recording = recorder.recording()
    assert recording.duration >= 0.009
    assert before <= recording.started <= time.time() - recording.duration


def test_the_example_posts_pprof_with_its_times_to_a_mock_of_pyroscope(folder, monkeypatch):
    posts = []

    class Ingest(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(200)
            self.end_headers()

    examples = Path(__file__).resolve().parents[2] / "docs" / "examples"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    before = time.time()
    with HTTPServer(("127.0.0.1", 0), Ingest) as server:
        server.timeout = PATIENCE
        (serving := threading.Thread(target=server.handle_request)).start()
        source = f"""
            sys.dont_write_bytecode = True
            sys.path.append({str(examples)!r})
            from to_pyroscope import to_pyroscope
            post = to_pyroscope("http://127.0.0.1:{server.server_port}", "shop{{env=test}}")
            with Continuous(Scopes(), 1000, post):
                step()
        """
        assert run(folder, source) == (0, "", "")
        serving.join()
    ((address, body),) = posts
    query, fields = dict(parse_qsl(urlsplit(address).query)), numbers_in(gzip.decompress(body))
    assert urlsplit(address).path == "/ingest"
    assert (query["name"], query["format"]) == ("shop{env=test}", "pprof")
    start, end = fields[9] / 1e9, (fields[9] + fields[10]) / 1e9
    assert before <= start < end <= time.time()
    assert start - 1 < int(query["from"]) <= start < end <= int(query["until"]) < end + 1
