"""The rule for own code."""

import json
import os
import pickle
import sys
from pathlib import Path

import pytest

import fastlsprof
from fastlsprof import MINE
from fastlsprof._analysis.filter import Filter
from fastlsprof._model.origins import PACKAGE, Folder, is_generated, is_library, module_of
from fastlsprof._readout.program import folders_now
from support.systems import WINDOWS, marked, needs_symlinks

FOLDERS = (
    *(Folder(path, 1) for path in ("/py/std", "/app/env/pkgs", "/app/env/bin", "C:\\Py\\Std")),
    *(Folder(path, 0) for path in ("/app", "/app/src", "/app/env/pkgs/tool/vendor")),
    Folder("/checkout/fastlsprof", PACKAGE),
)


@pytest.mark.parametrize(
    ("file", "mine", "module"),
    [
        ("/app/main.py", True, "main"),
        ("/app/src/shop/__init__.py", True, "shop"),
        ("/app/src/shop/migrations/0001_start.py", True, "shop.migrations.0001_start"),
        ("/app/lib/python3.13/site-packages/x.py", True, None),
        ("/py/std-tools/x.py", True, None),
        ("/py/std/../x.py", True, None),
        ("/tmp/ipykernel_7/123.py", True, None),
        ("<ipython-input-1-abc>", True, None),
        ("<stdin>", True, None),
        ("<string>", True, None),
        ("/py/std/json/decoder.py", False, "json.decoder"),
        ("C:\\Py\\Std\\json\\decoder.py", False, "json.decoder"),
        ("c:\\py\\STD/json/Decoder.py", False, "json.Decoder"),
        ("C:\\Py\\Std\\..\\x.py", True, None),
        ("D:\\Py\\Std\\x.py", True, None),
        ("/py/STD/x.py", True, None),
        ("/app/env/pkgs/web/views.py", False, "web.views"),
        ("/app/env/pkgs/tool/vendor/six.py", False, "six"),
        ("/app/env/bin/pytest", False, None),
        ("/checkout/fastlsprof/_run/target.py", False, "fastlsprof._run.target"),
        ("<frozen importlib._bootstrap>", False, "importlib._bootstrap"),
    ],
)
def test_folders_decide(file, mine, module):
    assert Filter(MINE, FOLDERS).includes(file) is mine
    assert is_library(file, FOLDERS) is not mine
    assert module_of(file, FOLDERS) == module


def test_without_folders_the_usual_names_decide():
    assert module_of("/usr/lib/python3.9/site-packages/web/views.py", ()) == "web.views"
    assert is_library("C:\\Python311\\Lib\\os.py", ())
    assert not is_library("/home/me/lib/views.py", ())


def test_names():
    selection = Filter(["json", "shop.cart", "hooked", "missing"], FOLDERS)
    assert selection.includes("/py/std/json/decoder.py")
    assert selection.includes("/app/src/shop/cart.py", "__main__")
    assert selection.includes("/elsewhere/hooked/x.py")
    assert selection.includes("/app/odd.py", "json.odd")
    for file in "/app/src/shop/carts.py", "/app/src/shop/json/x.py", "/app/main.py":
        assert not selection.includes(file)
    (note,) = selection.notes()
    assert "named 'missing'" in note.text


@pytest.mark.parametrize("choice", ["C:\\Shop\\src", "c:/shop/SRC/", "C:\\"])
def test_the_paths_of_windows_on_any_system(choice):
    files = "C:\\Shop\\src\\a.py", "D:\\Shop\\src\\a.py"
    assert list(filter(Filter(choice, FOLDERS).includes, files)) == [files[0]]


@pytest.mark.parametrize("name", ["real", *marked(needs_symlinks, "link")])
def test_paths_outlast_a_change_of_folder_and_follow_links(tmp_path, monkeypatch, name):
    (tmp_path / "real").mkdir()
    if name == "link":
        (tmp_path / "link").symlink_to("real")
    monkeypatch.chdir(tmp_path)
    selection = Filter([Path(name), "one.py", "./none"], FOLDERS)
    monkeypatch.chdir("/")
    files = "real/a.py", f"{name}/a.py", "one.py", "really/a.py", "one.pyx"
    assert [selection.includes(str(tmp_path / f)) for f in files] == [True] * 3 + [False] * 2
    (note,) = selection.notes()
    assert "folder './none'" in note.text


@pytest.mark.parametrize("what", [1, None, True, b"json", [json], [["json"]]])
def test_wrong_types(what):
    with pytest.raises(TypeError, match="only takes MINE"):
        Filter(what, ())


@pytest.mark.parametrize("what", [[], "", "a\0"])
def test_wrong_values(what):
    with pytest.raises(ValueError, match="path"):
        Filter(what, ())


def test_generated_code():
    assert all(map(is_generated, ["<string>", "<attrs generated init a.B>"]))
    assert not any(map(is_generated, ["<stdin>", "<frozen os>", "<python-input-0>", "a.py"]))


def test_mine_is_one_object():
    assert pickle.loads(pickle.dumps(MINE)) is MINE
    assert repr(MINE) == "fastlsprof.MINE"


def test_this_interpreter(tmp_path, monkeypatch):
    extra = [str(tmp_path / "site-packages"), str(tmp_path / "lib"), None]
    monkeypatch.setattr(sys, "path", sys.path + extra)
    folders = fastlsprof.Profile().recording()._data.info.folders
    assert folders == folders_now()
    launchers = "Scripts" if WINDOWS else "bin"
    theirs = json.__file__, pytest.__file__, fastlsprof.__file__, f"{sys.prefix}/{launchers}/pytest"
    for file in *theirs, f"{tmp_path}/site-packages/x.py":
        assert is_library(file, folders), file
    assert not is_library(__file__, folders)
    assert not is_library(f"{tmp_path}/lib/x.py", folders)
    assert not is_library(f"{sys.prefix}/app.py", folders)  # as after `python -m venv .`


@needs_symlinks
def test_a_link_to_a_library(tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(os.path.dirname(os.__file__))
    monkeypatch.syspath_prepend(tmp_path / "link")
    assert is_library(f"{tmp_path}/link/os.py", folders_now())
