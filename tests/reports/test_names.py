"""Names and paths as reports show them."""

import json

import pytest

from fastlsprof._model.names import Label, clean, display_name, labels_for, short_paths
from fastlsprof._model.origins import Folder, is_library
from fastlsprof._model.symbols import Symbol
from fastlsprof._os.terminal import Style
from fastlsprof._output.text.table import Column, Layout


def test_clean_escapes_all_that_is_not_text():
    assert clean("a\x1b[2J\n\x9b\udc80\u202e\u2028") == r"a\x1b[2J\n\x9b\udc80\u202e\u2028"
    assert clean("größe 計算") == "größe 計算"


@pytest.mark.parametrize(
    ("label", "name"),
    [
        ("<built-in method builtins.len>", "len"),
        ("<built-in method math.sqrt>", "math.sqrt"),
        ("<method 'append' of 'list' objects>", "list.append"),
        ("<built-in method __new__ of type object at 0x7f12>", "type.__new__"),
        ("<truncated>", "<truncated>"),
    ],
)
def test_builtins_read_as_in_source(label, name):
    assert display_name(Symbol(label, "~", 0, label)) == name


def test_paths_are_short_and_unambiguous():
    expected = {
        "/app/main.py": "main.py",
        "/app/a/util.py": "app/a/util.py",
        "/old/a/util.py": "old/a/util.py",
        "util.py": "util.py",
        "/app/a/__init__.py": "a/__init__.py",
        "C:\\app\\win.py": "win.py",
        "/usr/lib/python3.12/json/decoder.py": "json/decoder.py",
        "/usr/lib/python3.12/site-packages/six.py": "six.py",
        "<a/b>": "<a/b>",
        "/app/\x1b.py": r"\x1b.py",
    }
    assert short_paths(expected) == expected


def test_libraries_are_known_from_any_machine():
    assert is_library(json.__file__, ())
    assert is_library("<frozen os>", ())
    assert is_library("/srv/env/lib/python3.14t/site-packages/a.py", ())
    assert is_library("C:\\Python312\\Lib\\os.py", ())
    assert not is_library("/home/me/lib/app.py", ())
    assert not is_library("<string>", ())


FOLDERS = Folder("/env", True), Folder("/src", False)


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("/env/zmq/sugar/socket.py", "<module zmq.sugar.socket>"),
        ("/src/shop/__init__.py", "<module shop>"),
        ("/src/app.py", "<module app>"),
        ("<frozen importlib.util>", "<module importlib.util>"),
        ("/elsewhere/tool/__init__.py", "<module tool>"),
        ("C:\\tool\\__main__.py", "<module tool.__main__>"),
        ("/elsewhere/run-it", "<module run-it>"),
        ("/tmp/ipykernel_7/123.py", "<module>"),
        ("<string>", "<module>"),
    ],
)
def test_a_body_names_its_module(file, name):
    assert display_name(Symbol("<module>", file, 1, "<module>"), FOLDERS) == name


def test_paths_start_at_their_package():
    paths = ["/env/zmq/sugar/socket.py", "/src/shop/cart/views.py", "/src/app.py"]
    assert short_paths(paths, FOLDERS) == {path: path[5:] for path in paths}


@pytest.mark.parametrize(
    ("files", "width", "place"),
    [
        (["zmq/sugar/socket.py"], 40, "zmq/sugar/socket.py:7"),
        (["zmq/sugar/socket.py"], 24, "zmq/…/socket.py:7"),
        (["zmq/a_long_name/sugar/__init__.py"], 34, "zmq/…/sugar/__init__.py:7"),
        (["zmq/sugar/socket.py", "zmq/green/socket.py"], 24, "zmq/sugar/socket.py:7"),
        (["zmq/sugar/a_very_long_name.py"], 20, "zmq/…_long_name.py:7"),
    ],
)
def test_a_narrow_terminal_keeps_the_package(files, width, place):
    label, *_ = labels_for([Symbol("f", f"/env/{file}", 7, "f") for file in files], FOLDERS)
    table = Layout([Column("n", ["1"], 0)], Style(width, False))
    assert table.function(label).split() == ["f", place]


def test_a_narrow_terminal_cuts_the_word_module_first():
    table = Layout([Column("n", ["1"], 0)], Style(22, False))
    assert table.function(Label("<module zmq.sugar.socket>")) == "<zmq.sugar.socket>"
