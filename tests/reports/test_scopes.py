"""Scopes in the views, the page and the files, and from the command line."""

import json
import random
import re
import struct
from binascii import crc32

import pytest

from fastlsprof import Recording, Scopes, load
from fastlsprof._output import encode
from fastlsprof._output.html import page as _html
from fastlsprof._output.html.packing import keep_functions, keep_nodes
from fastlsprof._output.native import trailer
from fastlsprof._output.native.checks import BadFile
from support.command_line import Folder
from support.model import recording_of, render_diff
from support.scope_recordings import SCHEMA, marked, scope_in
from support.systems import WINDOWS

PROGRAM = """
import multiprocessing, sys
from fastlsprof import scope

@scope("query", layer="db")
def query():
    pass

if __name__ == "__main__":
    with scope("request", layer="web"):
        query()
    for method in sys.argv[1:]:
        child = multiprocessing.get_context(method).Process(target=query)
        child.start()
        child.join()
"""


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize("view", ["flat", "graph", "tree", "layers"])
@pytest.mark.parametrize("limit", [None, 1])
def test_overhead_is_never_hidden(view, limit):
    report = marked().report(view, limit=limit)
    assert "in 3 calls of 3 scopes" in report
    assert re.search(r"1\.00 ms .* OVERHEAD$", report, re.MULTILINE)
    assert "<scope>" not in report
    assert "function" not in report


@pytest.mark.parametrize(
    ("view", "shares"),
    [
        ("flat", ["57.1%", "28.6%", "14.3%", ""]),
        ("tree", ["100%", "42.9%", "14.3%", ""]),
        ("layers", ["100% 71.4%", "42.9% 28.6%", ""]),
    ],
)
def test_shares_are_of_the_programs_own_time(view, shares):
    """So is the tree's threshold for folding, which this overhead would put above 7 s."""
    table = marked(overhead=5000).report(view).split("\n\n")[1].splitlines()[1:]
    assert [" ".join(re.findall(r"\S+%", line)) for line in table] == shares
    assert table[-1].endswith("OVERHEAD")


def test_the_share_that_a_limit_leaves_out_is_of_the_programs_time():
    assert "with 3.00 s (42.9%) of self time" in marked(overhead=5000).report(limit=1)


def test_pruning_the_page_keeps_the_overhead():
    track = marked()._data.whole
    assert 3 in keep_functions(track.functions, 2)
    assert 3 in keep_nodes(track.tree, 3, 3).function


@pytest.mark.parametrize(
    ("sort", "order"), [(-1, "self time"), (0, "calls"), (1, "self time"), (2, "total time")]
)
def test_print_stats_takes_the_numbers_of_pstats(monkeypatch, capsys, sort, order):
    monkeypatch.setattr(Scopes, "recording", lambda _: marked())
    Scopes().print_stats(sort)
    assert f"3 scopes, by {order}\n" in capsys.readouterr().out


def test_scopes_show_their_layer_and_phase():
    assert "query [db / read]" in words(marked().report())
    assert b"request [web / read];query [db / read] 2000000000\n" in encode(
        marked()._data, "collapsed"
    )
    frames = json.loads(encode(marked()._data, "speedscope"))["shared"]["frames"]
    assert frames[0] == {"name": "request [web / read]"}


def test_the_layers_view():
    report = words(marked().report("layers", schema=SCHEMA))
    assert "7.00 s 100% 5.00 s 71.4% web / read" in report
    assert re.search("Bad nesting .*request.* → .*query.* → .*hook", report)
    assert "Bad nesting" not in marked().report("layers")
    with pytest.raises(ValueError, match="a schema is for the layers view"):
        marked().report("flat", schema=SCHEMA)


def test_layers_say_why_they_need_the_tree():
    recording = recording_of([marked()._data.whole._replace(tree=None)], marked()._data.info)
    with pytest.raises(ValueError, match="this profile of scopes has lost its tree"):
        recording.report("layers")
    assert b'"layers":null' in _html.encode(recording._data)


def test_the_diff_tells_namesakes_by_their_layer():
    report = words(
        render_diff(marked()._data, marked(scope_in("hook", "db"), overhead=0.002)._data, limit=1)
    )
    assert re.search(r"New scopes .* hook \[db / read\] Vanished scopes .* hook \[web", report)
    assert re.search(r"\+1\.00 ms .* OVERHEAD", report)


def test_an_empty_result_says_how_to_add_scopes():
    for view in "flat", "graph", "tree", "layers":
        assert "Mark code with fastlsprof.scope(" in Scopes().recording().report(view)


def test_scopes_survive_saving(tmp_path):
    recording, path = marked(scope_in("hook", "web")._replace(subtract=1)), tmp_path / "a.prof"
    recording.save(path)
    assert load(path)._data.whole == recording._data.whole
    assert "hook [web / read, subtract]" in words(load(path, path).report())
    assert "6 calls of 3 scopes" in load(path, path).report()


@pytest.mark.parametrize(
    ("recording", "problem"),
    [
        (marked(scope_in("a", "web")._replace(subtract=2)), "neither 0 nor 1"),
        (marked(scope_in("a", "web")._replace(file="a.py")), "has the fields of a scope"),
        (recording_of([], marked()._data.info._replace(unit="days")), "its unit is unknown"),
        (
            recording_of(marked()._data.tracks, marked()._data.info._replace(unit="ticks")),
            "a tree in ticks",
        ),
    ],
)
def test_impossible_fields_are_refused(recording, problem):
    with pytest.raises(BadFile, match=problem):
        trailer.decode(trailer.append(b"", recording._data))


def test_mutated_trailers_are_refused_or_can_be_shown():
    undated = marked()._data.replace(started=0.0, duration=0.0)  # the same bytes in every run
    rng, whole, shown = random.Random(0), trailer.append(b"", undated), 0
    for _ in range(200):
        data = bytearray(whole[:-16])
        data[rng.randrange(len(data) - 12)] = rng.choice([0, 1, 2, 3, 49, 127, 255])
        try:
            recording = Recording(
                trailer.decode(data + struct.pack("<I", crc32(data)) + trailer.MAGIC)
            )
        except BadFile:
            continue
        assert recording.report("graph")
        if recording.tree is not None:  # A sound file may have none, and layers need one.
            assert recording.report("layers", schema=SCHEMA)
        assert _html.encode(recording._data)
        shown += 1
    assert 0 < shown < 200


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path)
    folder.write(PROGRAM)
    folder.write("[layers]\ndb = ['web']", "upside-down.toml")
    return folder


def test_a_run_and_its_report_take_a_schema(folder):
    status, output, errors = folder.profile("--scopes", "--schema=upside-down.toml", "app.py")
    assert (status, errors) == (0, "")
    assert "2 calls of 2 scopes" in output
    assert "Bad nesting" in output
    assert folder.profile("--scopes", "-o", "out.prof", "app.py") == (0, "", "")
    assert "Bad nesting" in folder.profile("report", "out.prof", "--schema=upside-down.toml")[1]
    page = folder.profile("report", "out.prof", "--schema=upside-down.toml", "--format=html")[1]
    assert '"faults":[["' in page


def test_the_layers_view_implies_scopes(folder):
    status, output, errors = folder.profile("--view=layers", "app.py")
    assert (status, errors) == (0, "")
    assert "2 calls of 2 scopes, by layer" in output


def test_a_schema_beside_a_saved_file_prints_the_layers_too(folder):
    status, output, _ = folder.profile("--schema=upside-down.toml", "-o", "out.prof", "app.py")
    assert (status, "Bad nesting" in output, folder.calls()["query"]) == (0, True, 1)


def test_children_record_their_scopes(folder):
    methods = "spawn" if WINDOWS else "fork", "spawn"
    done = folder.profile("--scopes", "--subprocesses", "-o", "out.prof", "app.py", *methods)
    assert done == (0, "", "")
    assert folder.calls() == {"request": 1, "query": 3, "OVERHEAD": 0}


def test_a_file_without_scopes_comes_with_a_warning(folder):
    folder.write("pass")
    assert "no scopes were recorded" in folder.profile("--scopes", "-o", "out.prof", "app.py")[2]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ("--scopes --sample", "--sample cannot go with --scopes"),
        ("--scopes --clock=cpu", "--clock cpu cannot go with --scopes"),
        ("--scopes --schema=missing.toml", "cannot read the schema 'missing.toml'"),
        ("--scopes --schema=upside-down.toml --view=flat", "--schema needs --view layers"),
    ],
)
def test_conflicts_are_refused_before_the_run(folder, options, problem):
    folder.write("print('ran')")
    status, output, errors = folder.profile(*options.split(), "app.py")
    assert (status, output) == (2, "")
    assert problem in errors
