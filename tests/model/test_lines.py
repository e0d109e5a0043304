"""The values of lines, counted or sampled, and what is known of their files."""

import linecache
import os
import runpy
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlsprof import load
from fastlsprof._model.columns import floats, integers
from fastlsprof._model.data import CHANGED, GENERATED, Info, SourceFile
from fastlsprof._model.lines import line_tables
from fastlsprof._model.symbols import Symbol
from fastlsprof._model.tables import HitTable, LineCallTable
from fastlsprof._os.source_files import digest_of
from fastlsprof._readout.sources import with_sources
from support.line_recordings import counted_lines
from support.model import merged, recording_of, table
from support.programs import seeded
from support.sampled_recordings import sampled
from support.systems import WINDOWS

CODE = "def f():\n    return 1\n"


def values_of(recording):
    return {(f.name, f.line): (f.calls, f.self_time, f.total_time) for f in recording.functions}


def changed(**tables):
    data = counted_lines()._data
    return recording_of([data.tracks[0]._replace(**tables)], data.info)


def test_exact_lines_stand_as_functions_beside_those_without_lines():
    lines = counted_lines().lines
    assert values_of(lines) == {
        ("main", 3): (5, 0.25, 0.25),
        ("main", 4): (4, 0.75, 9.75),
        ("show", 8): (4, 1.875, 8.625),
        ("show", 9): (4, 0.125, 0.375),
        ("dumps", 183): (4, 6.75, 6.75),
        ("len", 0): (4, 0.25, 0.25),
    }
    edges = {(f.line, g.name): edge for f in lines.functions for g, edge in f.callees.items()}
    assert edges == {(8, "dumps"): (4, 4, 6.75, 6.75), (9, "len"): (4, 4, 0.25, 0.25)}
    assert "per hit" in counted_lines().report(lines=True)
    with pytest.raises(ValueError, match="exact lines have no call tree"):
        counted_lines().report("tree", lines=True)


def test_time_that_is_no_lines_goes_to_the_first_line():
    hits = counted_lines()._data.whole.hits.replace(self_time=floats([0.25, 0.25, 1.875, 0.125]))
    lines = changed(hits=hits).lines
    assert values_of(lines)["main", 1] == (0, 0.5, 0.5)
    assert lines.total_time == 10


def test_a_sample_counts_once_for_a_line_however_deep_the_recursion():
    track = sampled(interval=1.0)._data.whole
    hits, calls = line_tables(track)
    names = [symbol.name for symbol in track.functions.symbol]
    assert {
        (names[f], line): rest
        for f, line, *rest in hits.rows(*hits.KEYS, "samples", "self_time", "total_time")
    } == {
        ("main", 2): [5, 5, 5],
        ("main", 3): [15, 0, 15],
        ("main", 5): [80, 0, 80],
        ("walk", 12): [40, 40, 40],
        ("walk", 13): [70, 0, 70],
        ("leaf", 21): [55, 55, 55],
    }
    assert {
        (line, names[g]): (n, time)
        for line, g, n, time in calls.rows("line", "callee", "samples", "total_time")
    } == {
        (3, "leaf"): (15, 15),
        (5, "walk"): (80, 80),
        (13, "walk"): (70, 70),
        (13, "leaf"): (40, 40),
    }


rows, numbers = st.integers(0, 3), st.integers(0, 2**31 - 1) | st.integers(0, 12)
counts, times = st.integers(0, 2**50), st.floats(-1e9, 1e9)


def tables(kind, keys, rest):
    def build(content):
        return table(kind, *((*key, *value) for key, value in content.items()))

    return st.dictionaries(st.tuples(*keys), st.tuples(*rest)).map(build)


@seeded(100)
@given(
    hits=tables(HitTable, [rows, numbers], [counts, times, times]),
    line_calls=tables(LineCallTable, [rows, numbers, rows], [counts, times]),
)
def test_any_lines_survive_saving_and_can_be_reported(tmp_path_factory, hits, line_calls):
    path = tmp_path_factory.getbasetemp() / "lines.prof"
    recording = changed(hits=hits, line_calls=line_calls)
    recording.save(path)
    loaded = load(path)
    assert (loaded._data.tracks, loaded._data.info) == (
        recording._data.tracks,
        recording._data.info,
    )
    for view in "flat", "graph", "source":
        assert loaded.report(view, lines=True) == recording.report(view, lines=True)


@pytest.mark.parametrize(
    ("name", "columns", "reason"),
    [
        ("hits", {"function": integers([0, 0, 1, 4])}, "function that is not there"),
        ("line_calls", {"callee": integers([1, 2, -1])}, "function that is not there"),
        ("hits", {"line": integers([3, 3, 8, 9])}, "listed twice"),
        ("line_calls", {"line": integers([4, 8, -5])}, "line number is out of range"),
        ("line_calls", None, "only one of lines and their calls"),
    ],
)
def test_lines_that_make_no_sense_are_not_loaded(tmp_path, name, columns, reason):
    wrong = columns and getattr(counted_lines()._data.whole, name).replace(**columns)
    changed(**{name: wrong}).save(tmp_path / "bad.prof")
    with pytest.warns(RuntimeWarning, match=reason):
        assert load(tmp_path / "bad.prof").lines is None


def test_merged_lines_add_up():
    assert values_of(merged([counted_lines()] * 2).lines)["show", 8] == (8, 3.75, 17.25)


def sources_of(file, since=None, line=1):
    recording = sampled({((Symbol("f", str(file), line, "f"), line + 1),): 1})
    return with_sources(recording._data, since or time.time() + 1).info.sources


def test_a_file_has_a_digest_and_no_text(tmp_path):
    (path := tmp_path / "a.py").write_text(CODE)
    module = runpy.run_path(str(path))
    assert sources_of(path) == (SourceFile(str(path), digest_of(CODE)),)
    assert module["f"]() == 1


def test_a_file_that_was_written_while_recording_is_not_vouched_for(tmp_path):
    (path := tmp_path / "a.py").write_text(CODE)
    assert sources_of(path, since=time.time() - 5) == (SourceFile(str(path), CHANGED),)


@pytest.mark.parametrize("edited", [CODE.replace("1", "2"), "\n" + CODE, "def f():\n\n return 1"])
def test_nor_is_one_that_changed_between_its_import_and_the_recording(tmp_path, edited):
    (path := tmp_path / "a.py").write_text(CODE)
    module = runpy.run_path(str(path))
    path.write_text(edited)
    if not WINDOWS:  # where st_ctime does not give the change away
        os.utime(path, (0, 0))  # as by cp -p
    assert sources_of(path) == (SourceFile(str(path), CHANGED),)
    assert module["f"]() == 1


def test_a_template_is_not_the_text_of_the_code_that_was_made_from_it(tmp_path):
    (path := tmp_path / "page.html").write_text("<p>{{ f() }}</p>\n")
    assert sources_of(path) == (SourceFile(str(path), GENERATED),)


def test_a_new_file_is_not_vouched_for_without_its_code(tmp_path):
    (path := tmp_path / "a.py").write_text(CODE)
    assert sources_of(path) == ()


@pytest.mark.parametrize("name", ["<ipython-input-1-ab>", "/no/such/ipykernel_1/23.py"])
def test_the_text_of_a_cell_is_kept(monkeypatch, name):
    monkeypatch.setitem(linecache.cache, name, (1, None, CODE.splitlines(True), name))
    assert sources_of(name) == (SourceFile(name, digest_of(CODE), CODE.rstrip()),)


def test_text_that_may_be_other_codes_or_out_of_step_is_not(monkeypatch):
    monkeypatch.setitem(linecache.cache, "<string>", (1, None, CODE.splitlines(True), ""))
    assert sources_of("<string>") == ()
    lines = [f"{line}\n" for line in f"# a\u2028b\n{CODE}".splitlines()]
    monkeypatch.setitem(linecache.cache, "<cell>", (1, None, lines, ""))
    assert sources_of("<cell>", line=2) == ()


def test_an_empty_profile_has_no_sources():
    assert with_sources(recording_of([], Info())._data, 0).info.sources == ()
