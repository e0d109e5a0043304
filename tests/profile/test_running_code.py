"""What the user is told about code that has no lines, since it was running before enable()."""

import json

import pytest

from fastlsprof import MINE, Profile

ADVICE = "The functions that it goes on to call have them."


def work():
    json.dumps([])


@pytest.mark.parametrize("builtins", [True, False])
def test_a_block_that_calls_nothing(builtins):
    with Profile(lines=True, builtins=builtins) as profile:
        _ = 1
    assert ADVICE in " ".join(profile.recording().report("source").split())


def test_a_block_that_calls_a_library_too(capsys):
    with Profile(lines=True) as profile:
        work()
        json.dumps([])
    assert ADVICE in " ".join(profile.recording().report("source").split())
    profile.print_stats()
    assert ADVICE in capsys.readouterr().out


@pytest.mark.parametrize("options", [{}, {"subcalls": False}, {"gc": True, "compensate": True}])
def test_calling_own_functions_needs_no_advice(options, capsys):
    with Profile(lines=True, **options) as profile:
        work()
    profile.enable()
    work()
    profile.disable()
    profile.print_stats()
    output = capsys.readouterr().out
    assert ADVICE not in output
    assert 'report("source")' in output


def test_print_stats_names_what_matched_nothing(capsys):
    with Profile(only=[MINE, "nope"]) as profile:
        work()
    profile.print_stats()
    assert capsys.readouterr().out.endswith("in a package or module named 'nope'.\n")
