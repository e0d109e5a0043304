"""Tools that were written for cProfile read our files, and run with our class in its place."""

import io
import json
import pstats
import re
from functools import partial

import pytest

import fastlsprof
from support import Clock
from support.third_party import need, python


def top(clock):
    clock.now += 1
    leaf(clock)
    leaf(clock)
    countdown(clock, 3)


def leaf(clock):
    clock.now += 3


def countdown(clock, n):
    clock.now += 1
    if n > 1:
        countdown(clock, n - 1)


def key(function):
    code = function.__code__
    return code.co_filename, code.co_firstlineno, code.co_name


def counts(stats):
    return {name: row[1] for (_, _, name), row in stats.stats.items()}


@pytest.fixture
def dump(tmp_path):
    """The file of a run of 10 seconds: 1 in top, 6 in leaf and 3 in countdown."""
    clock = Clock()
    profile = fastlsprof.Profile(clock, 1.0)
    profile.runcall(top, clock)
    path = str(tmp_path / "top.prof")
    profile.dump_stats(path)
    return path


def test_pstats_reads_and_merges_files(dump):
    stats = pstats.Stats(dump, dump)
    assert stats.total_tt == 20
    assert stats.stats[key(leaf)] == (4, 4, 12, 12, {key(top): (4, 4, 12, 12)})
    assert stats.stats[key(countdown)][:4] == (2, 6, 6, 6)


def test_pstats_browser(dump):
    output = python("-m", "pstats", dump, input="sort tottime\nstats\n")
    assert re.search(r"^ +3/1 +3\.000 +1\.000 +3\.000 +3\.000 .*\(countdown\)$", output, re.M)


def test_snakeviz(dump):
    snakeviz = need("snakeviz.stats")
    stats = pstats.Stats(dump)
    name = pstats.func_std_string

    table = {row[-1]: row[:5] for row in snakeviz.table_rows(stats)}
    assert table[name(key(leaf))] == [["2", 2], "6", "3", "6", "3"]
    graph = json.loads(json.dumps(snakeviz.json_stats(stats)))
    assert graph[name(key(top))]["children"] == {
        name(key(leaf)): [2, 2, 6, 6],
        name(key(countdown)): [1, 1, 1, 3],
    }


def test_tuna(dump):
    root = need("tuna.main").read(dump)

    def seconds(node):
        return node.get("value") or sum(map(seconds, node.get("children", [])))

    assert root["text"][0].endswith("::top")
    children = {node["text"][0].rpartition("::")[2]: seconds(node) for node in root["children"]}
    assert children == {"self": 1, "leaf": 6, "countdown": 3}


def test_gprof2dot(dump):
    need("gprof2dot")
    graph = python("-X", "utf8", "-m", "gprof2dot", "-f", "pstats", dump, encoding="utf-8")
    assert r":top\n100.00%\n(10.00%)\n1" in graph
    assert r":leaf\n60.00%\n(60.00%)\n2" in graph
    assert r":countdown\n30.00%\n(30.00%)\n3" in graph


def test_ipython_prun(tmp_path):
    need("IPython")
    # In a process of its own, since a shell takes over __main__ and several of sys's hooks.
    session = [
        "import cProfile, fastlsprof",
        "cProfile.Profile = fastlsprof.Profile",
        "def square(n): return n * n",
        "%prun -D squares.prof [square(n) for n in range(7)]",
    ]
    (tmp_path / "session.ipy").write_text("\n".join(session))
    output = python("-m", "IPython", f"--ipython-dir={tmp_path}", "session.ipy", cwd=tmp_path)

    assert re.search(r"^ +7 .*\(square\)$", output, re.M), output
    assert re.search(r"'disable' of 'fastlsprof", output)
    assert counts(pstats.Stats(str(tmp_path / "squares.prof")))["square"] == 7


def test_werkzeug_middleware(tmp_path, monkeypatch):
    middleware = need("werkzeug.middleware.profiler")
    monkeypatch.setattr(middleware, "Profile", partial(fastlsprof.Profile, threads="current"))

    def app(environ, start_response):
        top(Clock())
        start_response("200 OK", [("Content-Type", "text/plain")])
        return [b"done"]

    report = io.StringIO()
    profiled = middleware.ProfilerMiddleware(
        app, stream=report, profile_dir=tmp_path, filename_format="{path}.prof"
    )
    client = need("werkzeug.test").Client(profiled)
    for path in ["first", "second"]:
        assert client.get(f"/{path}").text == "done"
        calls = counts(pstats.Stats(str(tmp_path / f"{path}.prof")))
        assert (calls["app"], calls["leaf"], calls["countdown"]) == (1, 2, 3)

    assert report.getvalue().count("(countdown)") == 2
    assert "'disable' of 'fastlsprof" in report.getvalue()
