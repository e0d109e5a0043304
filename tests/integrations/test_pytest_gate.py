"""The mark `fastlsprof`, and baselines for single tests, in real pytest runs."""

import json
import re

import pytest

import fastlsprof
from fastlsprof._integrations.pytest.baselines import file_name
from fastlsprof._integrations.pytest.options import Options
from support.command_line import Folder
from support.third_party import need

REPORTER = """
    import json
    results = {}
    def pytest_configure(config): config.addinivalue_line("markers", "xdist_group")
    def pytest_runtest_logreport(report):
        if report.when == "call" or not report.passed:
            name = report.nodeid.rpartition("::")[2].removesuffix("@g")
            results[name] = report.outcome, report.longreprtext
    def pytest_terminal_summary():
        with open("results.json", "w") as file:
            json.dump(results, file)
"""
MARKED = """
    import asyncio, gc, re, threading, unittest, fastlsprof, pytest
    limit = lambda calls: pytest.mark.fastlsprof(max_calls=calls)
    pytestmark = limit(3)
    def query(): pass
    def unused(): pass
    def view(times):
        for _ in range(times): query()
    class Cycle:
        def __del__(self): view(9)
    @pytest.fixture
    def costly():
        view(9)
        yield
        view(9)

    def test_pass_at_the_limit(costly): view(1)
    def test_fail_above_it(): view(2)
    @pytest.fixture
    def profiled():
        with fastlsprof.Profile(): yield
    def test_fail_under_a_profiler(profiled): pass
    @limit({"query": 2, "view": 1})
    def test_pass_patterns(): view(2)
    @limit({"query": 2})
    def test_fail_pattern(): view(3)
    @limit({"qeury": 2})
    def test_fail_typo(): view(1)
    @limit({"unused": 0, "time.sleep": 0, "list.sort": 0})
    def test_pass_never(): view(1)
    @limit({"query": 0})
    def test_fail_never(): view(1)
    @limit({"unusde": 0})
    def test_fail_never_typo(): view(1)
    @pytest.mark.parametrize("n", [pytest.param(2, marks=limit(4), id="two")])
    def test_pass_parameter(n): view(n)
    @limit(2)
    def test_pass_without_pytest(monkeypatch):
        monkeypatch.setenv("A", "b")
        with pytest.raises(TypeError):
            view(None)
        assert 1.0 == pytest.approx(1.0)
    def test_pass_import(): import imported
    def test_pass_collection():
        cycle = Cycle()
        cycle.cycle = cycle
        del cycle
        gc.collect()
    def test_pass_cache(): re.compile("(never|seen)+ before")
    @limit({"query": 1})
    def test_pass_other_thread():
        thread = threading.Thread(target=view, args=(5,))
        thread.start(), query(), thread.join()
    @limit(4)
    class TestUnit(unittest.TestCase):
        def setUp(self): pass
        def test_pass_unit(self): view(1)
        def test_fail_unit(self): view(2)
        def test_fail_unit_by_itself(self): self.fail("own reason")
    def test_fail_by_itself(): view(9); assert False, "own reason"
    def test_skip(): view(9); pytest.skip()
    @pytest.mark.xfail(strict=True)
    def test_skip_as_expected(): view(9)
    @pytest.mark.no_fastlsprof
    def test_pass_left_out(): view(9)
    @pytest.mark.parametrize("n", [
        *(pytest.param(0, marks=limit(bad)) for bad in (-1, "9", True, {}, {"view": 1.5}, {1: 1})),
        pytest.param(0, marks=pytest.mark.fastlsprof(9)),
        pytest.param(0, marks=pytest.mark.fastlsprof(max_calls=9, max_time=1)),
    ])
    def test_fail_bad_mark(n): view(1)
"""
SUITE = """
    import os, pytest
    TIMES = 100 + int(os.environ.get("MORE", 0))
    def query(): pass
    def view(times):
        for _ in range(times): query()
    @pytest.mark.xdist_group("g")
    def test_view(): view(TIMES)
    @pytest.mark.parametrize("text", ["a/b", "A/B"])
    def test_same(text, monkeypatch, tmp_path): monkeypatch.chdir(tmp_path)
    def test_broken(): assert "MORE" in os.environ
"""


class Project(Folder):
    def run(self, *arguments):
        plugin = "-p_fastlsprof_pytest", "-pno:cacheprovider", "--strict-markers", "--tb=short"
        status, output, errors = self.python("-m", "pytest", *plugin, "-Werror", "-q", *arguments)
        return status, output + errors

    def results(self):
        return json.loads((self.path / "results.json").read_text())

    def calls(self, file):
        return {f.name: f.calls for f in fastlsprof.load(self.path / file).functions}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    project = Project(tmp_path)
    project.write(REPORTER, "conftest.py")
    project.write(SUITE, "test_x.py")
    return project


def test_marks(project):
    project.write(MARKED, "test_x.py")
    project.write("for _ in range(9): len('')", "imported.py")
    _, output = project.run()
    results = project.results()
    assert len(results) == MARKED.count("def test_") + 7, output
    for name, (outcome, text) in results.items():
        assert outcome.startswith(name.split("_")[1][:4]), (name, text)
        assert ("own reason" in text) == name.endswith("by_itself")
        assert ("max_calls takes" in text) == ("bad_mark" in name)
    assert "3 from view  test_x.py:7" in results["test_fail_pattern"][1]
    assert "qeury" in results["test_fail_typo"][1]
    assert results["test_fail_under_a_profiler"][1].startswith("fastlsprof: cannot count")


@pytest.mark.parametrize("threads", ["", "--threads current"])
def test_a_mark_from_a_fixture_and_the_profile_of_the_whole_run(project, threads):
    source = """
        import json, pytest
        def work(): json.dumps([])
        @pytest.fixture
        def limited(request):
            work()
            request.applymarker(pytest.mark.fastlsprof(max_calls=2))
        def test_plain(): work()
        def test_marked(limited): work()
    """
    project.write(source, "test_x.py")
    assert project.run("--fastlsprof=all.prof", f"--fastlsprof-options=--mine {threads}")[0] == 1
    assert "3 calls" in project.results()["test_marked"][1]
    calls = project.calls("all.prof")
    assert (calls["work"], calls["dumps"], "JSONEncoder.encode" in calls) == (3, 3, False)


@pytest.mark.parametrize("workers", [0, 2])
def test_saving_and_comparing(project, monkeypatch, workers):
    if workers:
        need("xdist")
    options = ["-pxdist.plugin", f"-n{workers}", "--dist=loadgroup"] if workers else []
    assert "Saved 3 profiles" in project.run("--fastlsprof-save=base/line", *options)[1]
    saved = f"base/line/{file_name('test_x.py::test_view')}"
    assert project.calls(saved) == {"test_view": 1, "view": 1, "query": 100}

    monkeypatch.setenv("MORE", "9")
    status, output = project.run("--fastlsprof-compare=base/line", *options)
    assert status == 1
    assert "1 failed, 3 passed" in output
    assert "query" in project.results()["test_view"][1]
    assert "1 test has no baseline:\n  test_x.py::test_broken" in output


def test_what_compares_nothing_is_no_pass(project, monkeypatch):
    monkeypatch.setenv("MORE", "0")
    project.run("--fastlsprof-save=base", "-k", "view or same")
    monkeypatch.setenv("MORE", "9")
    rules = "--fastlsprof-fail-on=calls:+9:query", "--fastlsprof-fail-on=calls:+0:qeury"
    status, output = project.run("--fastlsprof-compare=base", *rules)
    assert (status, "4 passed" in output) == (pytest.ExitCode.USAGE_ERROR, True)
    assert re.findall(r"error: .*(q\w+)", output) == ["qeury"]

    status, output = project.run("--fastlsprof-compare=base", "-k", "broken")
    assert (status, "no test was compared" in output) == (pytest.ExitCode.USAGE_ERROR, True)

    (project.path / "base" / file_name("test_x.py::test_same[a/b]")).write_bytes(b"\0")
    project.run("--fastlsprof-compare=base", "--fastlsprof-options=--mine")
    assert "cannot load" in project.results()["test_same[a/b]"][1]
    assert "other options" in project.results()["test_view"][1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--fastlsprof-compare=missing", "no such folder"),
        ("--fastlsprof-save=test_x.py", "cannot write"),
        ("--fastlsprof-save=", "empty"),
        ("--fastlsprof-save=. --fastlsprof-compare=./", "same folder"),
        ("--fastlsprof-fail-on=calls:+1", "needs --fastlsprof-compare"),
        ("--fastlsprof-compare=. --fastlsprof-fail-on=cals:+1", "cals"),
        ("--fastlsprof-save=base --fastlsprof-options=--scopes", "exact counts"),
        ("--fastlsprof-options=--html", "no such option"),
        ("--fastlsprof-options=mine", "not an option"),
    ],
)
def test_mistakes_are_refused_before_the_run(project, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(project.path)
    plugins = "-p_fastlsprof_pytest", "-pno:faulthandler", "--noconftest", "--assert=plain"
    assert pytest.main([*plugins, "-s", *arguments.split()]) == pytest.ExitCode.USAGE_ERROR
    assert message in capsys.readouterr().err


def test_an_event_loop_is_not_a_part_of_the_test(project):
    need("anyio")
    source = """
        import pytest
        def query(): pass
        @pytest.fixture
        def anyio_backend(): return "asyncio"
        @pytest.mark.anyio
        async def test_it(): query()
    """
    project.write(source, "test_x.py")
    assert project.run("-panyio.pytest_plugin", "--fastlsprof-save=base")[0] == 0
    assert project.calls(f"base/{file_name('test_x.py::test_it')}") == {"test_it": 1, "query": 1}


def test_every_id_has_a_safe_name_of_its_own():
    tests = ["t[a]", "t[A]", "t[a/]", "../t", "-t", "con.py::t", "\udc80", "é", "\0", ""]
    tests += ["x" * 999, "x" * 998]
    names = [file_name(test) for test in tests]
    assert len({name.lower() for name in names}) == len(tests)
    assert all(re.fullmatch(r"\w[\w-]{0,120}\.prof", name, re.ASCII) for name in names)


def test_only_options_that_change_counts_must_agree():
    assert Options("--tree --clock cpu --threads current").affecting_counts() == ""
    options = Options("--threads all --only b --only a --mine")
    assert options.affecting_counts() == "--mine --only=a --only=b --threads=all"


CACHED = """
    import functools, os, unittest, pytest
    def step(): pass
    def work(times):
        for _ in range(times): step()
    @functools.cache
    def table(name): work(50 + int(os.environ.get("ONE_OFF", 0)))
    def use(*names):
        for name in names: table(name)
        work(100 + int(os.environ.get("MORE", 0)))
    def log(text):
        with open("log", "a") as file: file.write(text)
    @pytest.fixture(scope="module")
    def wide(): log("W")
    @pytest.fixture
    def fresh(wide, tmp_path):
        log("(")
        yield []
        log(")")
    def test_first(): use("shared")
    def test_function(fresh):
        assert not fresh
        fresh.append(use("shared", "own"))
    class TestClass:
        def test_method(self):
            assert not vars(self)
            self.used = use("shared")
    class TestUnit(unittest.TestCase):
        def test_unit(self): use("shared")
    def test_only_once(seen=[]):
        assert not seen
        seen.append(use("shared"))
"""


def test_one_off_work_is_no_growth_in_a_test_that_runs_alone(project, monkeypatch):
    project.write(CACHED, "test_x.py")
    project.run("--fastlsprof-save=base")
    for name in "function", "method", "test_unit":
        status, output = project.run("--fastlsprof-compare=base", "-k", name)
        assert (status, "1 passed" in output, "Ran 1 test twice" in output) == (0, True, True)
    assert (project.path / "log").read_text() == "W()" + "W()()"
    project.run("--fastlsprof-compare=base", "-k", "only_once")
    assert project.results()["test_only_once"][1].startswith("Broken")

    monkeypatch.setenv("MORE", "9")  # less than the one-off work that is in the baseline
    assert project.run("--fastlsprof-compare=base", "-k", "function")[0] == 1
    assert "+9" in project.results()["test_function"][1]


def test_a_second_run_gets_its_parameters_anew_and_is_named(project, monkeypatch):
    source = """
        import os, pytest
        def test_first(): pass
        @pytest.mark.parametrize("rows", [[1] * 50])
        def test_pop(rows):
            while os.environ.get("MORE") and rows: rows.pop()
    """
    project.write(source, "test_x.py")
    project.run("--fastlsprof-save=base")
    monkeypatch.setenv("MORE", "1")
    status, output = project.run("--fastlsprof-compare=base", "-k", "pop")
    assert (status, "baseline:\n  test_x.py::test_pop[rows0]" in output) == (1, True)


def test_one_off_work_counts_in_the_order_of_the_baseline(project, monkeypatch):
    project.write(CACHED, "test_x.py")
    project.run("--fastlsprof-save=base")
    monkeypatch.setenv("ONE_OFF", "9")
    output = project.run("--fastlsprof-compare=base")[1]
    assert ("2 failed, 3 passed" in output, "twice" in output) == (True, False)


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="needs pytest's subtests")
def test_the_reports_of_subtests_do_not_count(project):
    source = """
        import unittest
        def query(): pass
        def test_it(subtests):
            for number in range(3):
                with subtests.test(number=number): query()
        class Unit(unittest.TestCase):
            def test_unit(self):
                with self.subTest(): query()
    """
    project.write(source, "test_x.py")
    assert project.run("--fastlsprof-save=base")[0] == 0
    assert project.calls(f"base/{file_name('test_x.py::test_it')}") == {"test_it": 1, "query": 3}
    unit = project.calls(f"base/{file_name('test_x.py::Unit::test_unit')}")
    assert not [name for name in unit if name.startswith("pytest_")]
