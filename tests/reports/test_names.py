"""Names and paths as reports show them."""

import json

import pytest

from fastlsprof._model.symbols import Symbol
from fastlsprof._reports.names import clean, display_name, is_library, short_paths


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
    assert is_library(json.__file__)
    assert is_library("<frozen os>")
    assert is_library("/srv/env/lib/python3.14t/site-packages/a.py")
    assert is_library("C:\\Python312\\Lib\\os.py")
    assert not is_library("/home/me/lib/app.py")
    assert not is_library("<string>")
