"""Profiling from inside a trace function, as at a debugger's prompt."""

import subprocess
import sys

import pytest

import fastlsprof
from support import counts, leaf
from support.model import notes_of


def inside_a_trace_function(action, install=sys.settrace):
    """Returns how many events the trace function got for `leaf`."""
    seen = []

    def trace(frame, event, argument):
        seen.append(frame.f_code.co_name)
        # While any other thread has a profile function, the return of `install` comes first.
        if event == "call" and frame.f_code is stop.__code__:
            action()

    stop, get = (lambda: None), sys.gettrace if install is sys.settrace else sys.getprofile
    before = get()
    install(trace)
    try:
        stop()
        assert get() is trace
    finally:
        install(before)
    return seen.count("leaf")


@pytest.mark.parametrize("install", [sys.settrace, sys.setprofile])
@pytest.mark.parametrize("method", ["runcall", "runctx"])
def test_a_call_is_recorded_and_the_debugger_hears_nothing(method, install):
    profile = fastlsprof.Profile()
    arguments = (leaf,) if method == "runcall" else ("leaf()", {"leaf": leaf}, None)
    assert inside_a_trace_function(lambda: getattr(profile, method)(*arguments), install) == 0
    assert counts(profile)["leaf"] == 1
    assert not notes_of(profile.recording())


def test_a_with_block_says_why_it_saw_nothing(capsys):
    profile = fastlsprof.Profile()

    def block():
        with profile:
            leaf()

    inside_a_trace_function(block)
    profile.print_stats()
    assert "inside a trace function" in capsys.readouterr().out
    profile.clear()
    assert not notes_of(profile.recording())


def test_enabling_at_the_prompt_records_what_runs_after_it():
    profile = fastlsprof.Profile()
    inside_a_trace_function(profile.enable)
    leaf()
    profile.disable()
    assert counts(profile)["leaf"] == 1
    assert not notes_of(profile.recording())


def test_at_the_prompt_of_pdb():
    program = "import fastlsprof\ndef suspect(): pass\nbreakpoint()\nprint('went on')"
    typed = "!fastlsprof.run('suspect()')\ncontinue\n"
    done = subprocess.run(
        [sys.executable, "-c", program], input=typed, text=True, capture_output=True, check=True
    )
    assert "(suspect)" in done.stdout
    assert "--Call--" not in done.stdout
    assert "went on" in done.stdout
