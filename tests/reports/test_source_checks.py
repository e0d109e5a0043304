"""A file is listed if it is what ran, however it was loaded, and never otherwise."""

import ast
import gc
import importlib
import os
import sys
import time
import zipfile
from types import ModuleType

import pytest
from _pytest.assertion.rewrite import rewrite_asserts

import fastlsprof
from support.sampled import new_sampler

TEXT = """\
def work(a=3, b=2):
    assert a != -1, "odd"
    c = a - b
    c += abs(c)
    return c * 7  # the end
"""
EDITS = [
    ("* 7", "* 8"),
    ("a - b", "b - a"),
    ("a - b", "a + b"),
    ("-1", "-2"),
    ("c += abs(c)", "pass"),
    ("abs(c)", "    c "),
    ("    c += abs(c)\n", "\n"),
    ("def", "\ndef"),
]
needs_sampler = pytest.mark.skipif(not hasattr(fastlsprof._core, "Sampler"), reason="no sampler")


def write(path, text):
    """Dated back, so that a coarse clock cannot put the write inside the recording."""
    path.write_text(text)
    os.utime(path, (time.time() - 5,) * 2)
    return path


def recorded(function):
    with fastlsprof.Profile(lines=True) as profile:
        function()
    return profile.recording()


def listing(function):
    return recorded(function).report("source", limit=9)


def run(source, file):
    exec(compile(source, str(file), "exec"), names := {})
    return names


def plain(tree):
    pass


def by_pytest(tree):
    rewrite_asserts(tree, TEXT.encode())


def with_a_check(tree):
    body = tree.body[0].body
    check = ast.Expr(ast.Call(ast.Name("id", ast.Load()), [ast.Name("a", ast.Load())], []))
    body.insert(0, ast.fix_missing_locations(ast.copy_location(check, body[0])))


@pytest.mark.parametrize("rewrite", [plain, by_pytest, with_a_check])
def test_rewriting_is_no_change_and_hides_none(tmp_path, rewrite):
    rewrite(tree := ast.parse(TEXT))
    work = run(tree, path := write(tmp_path / "a.py", TEXT))["work"]
    assert "# the end" in listing(work)
    for edit in EDITS:
        write(path, TEXT.replace(*edit))
        assert "the file changed" in listing(work), edit


def test_autoreload_numbers_lines_in_its_own_way(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "IPython.extensions.autoreload", ModuleType("autoreload"))
    path = write(tmp_path / "a.py", f"# added\n\n{TEXT}class A:\n  def f():\n\n    work()  # new\n")
    names = run(TEXT, path)
    exec(compile("class __autoreload_class__:\n def f():\n  work()", path, "exec"), names)
    recording = recorded(names["__autoreload_class__"].f)
    report = recording.report("source", limit=9)
    assert "A.f  a.py:9" in report and "work()  # new" in report and "# the end" in report
    lines = {f.line for f in recording.lines.functions if f.file == str(path)}
    assert lines - {3, 9} == {4, 5, 6, 7, 11}
    write(path, TEXT.replace("* 7", "* 8"))
    assert "the file changed" in listing(names["work"])


def test_a_line_without_instructions_moves_too(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "IPython.extensions.autoreload", ModuleType("autoreload"))
    text = "def f():\n try:\n  abs(1)\n except OSError:\n  pass\n"
    path = write(tmp_path / "a.py", "\n" * 10 + text.replace("try:", "try:\n"))
    functions = recorded(run(text, path)["f"]).lines.functions
    assert {f.line for f in functions if f.file == str(path)} - {11} == {12, 14}


def test_a_date_in_the_future(tmp_path):
    work = run(TEXT, path := write(tmp_path / "a.py", TEXT))["work"]
    for text, expected in (TEXT, "# the end"), (TEXT.replace("7", "8"), "the file changed"):
        path.write_text(text)
        os.utime(path, (time.time() + 9999,) * 2)
        # Wine takes a file's creation from its other dates, so there that is in the future too.
        while time.time() <= path.stat().st_ctime < time.time() + 1:
            pass
        assert expected in listing(work)


def test_a_module_in_a_zip_file(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("zipped_work.py", TEXT)
    monkeypatch.syspath_prepend(tmp_path / "a.zip")
    try:
        recording = recorded(importlib.import_module("zipped_work").work)
    finally:
        del sys.modules["zipped_work"]
    (tmp_path / "a.zip").unlink()
    assert "# the end" in recording.report("source")


def test_a_relative_name_is_resolved_when_recording(tmp_path, monkeypatch):
    (tmp_path / "other").mkdir()
    write(tmp_path / "a.py", TEXT)
    write(tmp_path / "other/a.py", TEXT.replace("7", "8"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path / "other")
    recorded(run(TEXT, "a.py")["work"]).save(tmp_path / "a.prof")
    assert "c * 7" in fastlsprof.load(tmp_path / "a.prof").report("source")


@pytest.mark.parametrize("text", ["x = 1\n", "<p>{{ x }}</p>\n"])
def test_code_that_is_named_after_what_it_was_made_from(tmp_path, text):
    work = run(TEXT, write(tmp_path / "a.template", text))["work"]
    assert "generated from this file" in listing(work)


@needs_sampler
def test_a_sampled_method_is_found_behind_decorators_without_the_heap(tmp_path, monkeypatch):
    text = "import functools\nclass A:\n @staticmethod\n @functools.cache\n def f(s):\n"
    path = write(tmp_path / "wrapped_work.py", text := text + "  s.sample_now(), 1\n")
    monkeypatch.setitem(sys.modules, path.stem, module := ModuleType(path.stem))
    vars(module).update(run(text, path), __file__=str(path))
    with new_sampler(threads="current") as sampler:
        module.A.f(sampler)
    monkeypatch.delattr(gc, "get_objects")
    assert "s.sample_now(), 1" in sampler.recording().report("source")
    write(path, text.replace("1", "2"))
    assert "the file changed" in sampler.recording().report("source")
