"""Living with other profilers, tracers, audit hooks and interpreters."""

import cProfile
import sys

import pytest

from fastlsprof import Profile
from support import (
    HOOKS,
    LEN,
    PROFILER_ID,
    branch,
    counts,
    edges,
    installed_hooks,
    leaf,
    needs_monitoring,
    run_isolated,
)


def test_what_other_tools_see(new_profile, hook):
    with new_profile() as profile:
        seen = installed_hooks()
    assert seen == {hook: profile if hook == "setprofile" else "fastlsprof"}


def test_the_default_hook_is_the_newest():
    with Profile():
        seen = installed_hooks()
    assert list(seen) == HOOKS[-1:]


@pytest.mark.parametrize("second_hook", HOOKS)
def test_a_second_profiler_on_the_thread_is_refused_and_nothing_changes(new_profile, second_hook):
    second = Profile(hook=second_hook)
    with new_profile() as first:
        with pytest.raises(ValueError, match="profil"):
            second.enable(subcalls=False, builtins=False)
        branch()
    assert second.getstats() == []
    second.runcall(branch)
    assert edges(first)["branch", LEN] == edges(second)["branch", LEN] == 1


@pytest.mark.parametrize("method", ["disable", "create_stats", "clear"])
def test_an_idle_profiler_does_not_stop_the_running_one(new_profile, method):
    with new_profile() as running:
        getattr(new_profile(), method)()
        leaf()
    assert counts(running)["leaf"] == 1


def test_settrace_is_independent(new_profile):
    traced, previous = [], sys.gettrace()
    profile = new_profile()
    sys.settrace(lambda frame, event, arg: traced.append(frame.f_code.co_name))
    try:
        profile.runcall(branch)
        leaf()
    finally:
        sys.settrace(previous)
    assert traced.count("leaf") == 2
    assert counts(profile) == {"branch": 1, "leaf": 1, LEN: 1}


def test_a_later_setprofile_is_left_in_place(new_profile, hook):
    def other(frame, event, arg):
        pass

    with new_profile() as profile:
        leaf()
        sys.setprofile(other)
        leaf()
    survivor = sys.getprofile()
    sys.setprofile(None)
    assert survivor is other
    assert counts(profile)["leaf"] == (1 if hook == "setprofile" else 2)


def test_an_earlier_setprofile_is_replaced_only_by_the_same_hook(new_profile, hook):
    def other(frame, event, arg):
        pass

    profile = new_profile()
    sys.setprofile(other)
    profile.runcall(leaf)
    survivor = sys.getprofile()
    sys.setprofile(None)
    assert survivor is (None if hook == "setprofile" else other)
    assert counts(profile) == {"leaf": 1}


def test_saving_and_restoring_the_profile_function(new_profile):
    with new_profile() as profile:
        saved = sys.getprofile()
        sys.setprofile(None)
        sys.setprofile(saved)
        branch()
    assert edges(profile)["branch", "leaf"] == edges(profile)["branch", LEN] == 1


def test_enable_takes_back_a_hook_that_was_removed(new_profile):
    with new_profile() as profile:
        sys.setprofile(None)
        profile.enable()
        leaf()
    assert counts(profile)["leaf"] == 1


@needs_monitoring
def test_a_taken_monitoring_id_means_setprofile_unless_monitoring_was_asked_for():
    ours = Profile()
    with cProfile.Profile() as theirs:
        with pytest.raises(ValueError, match="monitoring"):
            Profile(hook="monitoring").enable()
        with ours:
            seen = installed_hooks()
            leaf()
        leaf()
    assert seen == {"setprofile": ours, "monitoring": "cProfile"}
    assert (counts(ours)["leaf"], counts(theirs)["leaf"]) == (1, 2)


@needs_monitoring
def test_another_tool_calls_our_callbacks_with_other_arguments():
    printed = run_isolated(
        f"""
        monitoring = sys.monitoring
        with Profile() as profile:
            for name in "PY_START PY_THROW PY_RETURN PY_UNWIND CALL C_RETURN".split():
                event = getattr(monitoring.events, name)
                callback = monitoring.register_callback({PROFILER_ID}, event, None)
                monitoring.register_callback({PROFILER_ID}, event, callback)
                assert not any(callback(*[leaf.__code__] * count) for count in range(6))
        def compiled():  # the C API sends a C_RETURN with one argument fewer
            callback(compiled.__code__, 0, int)
            leaf()
        profile.clear()
        profile.runcall(lambda: [compiled() for _ in range(3)])
        [entry] = [entry for entry in profile.getstats() if entry.code is compiled.__code__]
        print([edge.callcount for edge in entry.calls])
        """
    )
    assert printed == "[3]"


@needs_monitoring
def test_cprofile_is_refused_while_we_hold_the_monitoring_id():
    with Profile() as profile:
        with pytest.raises(ValueError):
            cProfile.Profile().enable()
        leaf()
    assert counts(profile)["leaf"] == 1


@needs_monitoring
@pytest.mark.parametrize("taken", [False, True])
def test_another_tool_frees_the_monitoring_id(taken):
    printed = run_isolated(
        f"""
        monitoring, profile = sys.monitoring, Profile()
        profile.enable()
        leaf()
        monitoring.free_tool_id({PROFILER_ID})
        if {taken}:
            monitoring.use_tool_id({PROFILER_ID}, "other")
        profile.disable()
        leaf()
        profile.runcall(leaf)
        print(counts(profile)["leaf"], monitoring.get_tool({PROFILER_ID}))
        """
    )
    assert printed == ("2 other" if taken else "2 None")


def test_audit_hooks_hear_of_enable_and_of_nothing_when_idle(hook):
    printed = run_isolated(
        """
        profile, heard = Profile(), []
        sys.addaudithook(lambda event, args: heard.append(event))
        profile.disable()
        print(heard)
        profile.runcall(leaf)
        print(*{event for event in heard if event.endswith(("setprofile", "register_callback"))})
        """,
        hook,
    )
    event = "sys.setprofile" if hook == "setprofile" else "sys.monitoring.register_callback"
    assert printed.split() == ["[]", event]


@pytest.mark.parametrize("threads", ["current", "all"])
def test_a_veto_at_any_step_of_enable_leaves_nothing_behind(hook, threads):
    printed = run_isolated(
        f"""
        countdown = -1
        def veto(event, args):
            global countdown
            if event.endswith(("setprofile", "register_callback")):
                countdown -= 1
                if countdown == 0:
                    raise OSError
        sys.addaudithook(veto)
        sys.unraisablehook = id  # all that the interpreter does with a veto for other threads
        vetoed = 0
        for countdown in range(1, 30):
            profile = Profile(threads={threads!r})
            try:
                profile.enable()
            except OSError:
                vetoed += 1
                assert sys.getprofile() is None
                assert sys.version_info < (3, 12) or sys.monitoring.get_tool(2) is None
                profile = Profile(threads={threads!r})
                profile.enable()
            countdown = -1
            leaf()
            profile.disable()
            assert counts(profile)["leaf"] == 1
        print(vetoed)
        """,
        hook,
    )
    assert int(printed) >= 1


def test_a_vetoed_disable_still_stops_recording(hook):
    printed = run_isolated(
        """
        def veto(event, args):
            if vetoing and event.endswith(("setprofile", "register_callback")):
                raise OSError
        vetoing, profile = False, Profile()
        sys.addaudithook(veto)
        sys.unraisablehook = id
        profile.enable()
        vetoing = True
        try:
            profile.disable()
        except OSError:
            pass
        vetoing = False
        leaf()
        profile.runcall(leaf)
        print(counts(profile)["leaf"])
        """,
        hook,
    )
    assert printed == "1"


def test_a_subinterpreter_has_its_own_profilers(hook):
    pytest.importorskip("_testcapi")
    inside = f"""if True:
        import fastlsprof
        def hidden(): pass
        profile = fastlsprof.Profile(builtins=False, hook={hook!r})
        profile.runcall(hidden)
        print(*[entry.code.co_name for entry in profile.getstats()], flush=True)
    """
    printed = run_isolated(
        f"""
        import _testcapi
        with Profile() as profile:
            status = _testcapi.run_in_subinterp({inside!r})
            leaf()
        print(status, "hidden" in counts(profile), counts(profile)["leaf"])
        """,
        hook,
    )
    assert printed.splitlines() == ["hidden", "0 False 1"]
