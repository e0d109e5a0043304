"""Construction, methods and module functions."""

import copy
import cProfile
import inspect
import marshal
import pickle
import pstats
import sys
import weakref

import pytest

import fastlsprof
from fastlsprof import Profile
from support import (
    DISABLE,
    HAS_MONITORING,
    LEN,
    branch,
    counts,
    edges,
    installed_hooks,
    leaf,
    rows,
    stats_by_name,
)


def test_arguments_go_by_position_or_by_name(clock):
    clock.step = 1
    for profile in (
        Profile(clock, 0.5, False, False),
        Profile(timer=clock, timeunit=0.5, subcalls=False, builtins=False),
        Profile(timer=clock, time_unit=0.5, subcalls=False, builtins=False),
    ):
        profile.runcall(branch)
        assert stats_by_name(profile) == {
            "branch": (1, 1, 1, 1.5, {}),
            "leaf": (1, 1, 0.5, 0.5, {}),
        }


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [
        ((), {"unknown": 1}),
        ((None, 0.0, True, True, "all"), {}),
        ((), {"timeunit": "1"}),
        ((), {"timeunit": 1.0, "time_unit": 2.0}),
    ],
)
def test_wrong_arguments_are_a_type_error(args, kwargs):
    with pytest.raises(TypeError):
        Profile(*args, **kwargs)


@pytest.mark.parametrize("option", ["hook", "threads"])
def test_an_unknown_choice_names_its_option(option):
    with pytest.raises(ValueError, match=option):
        Profile(**{option: "other"})


@pytest.mark.skipif(HAS_MONITORING, reason="sys.monitoring exists")
def test_monitoring_is_refused_where_it_does_not_exist():
    with pytest.raises(ValueError, match="monitoring"):
        Profile(hook="monitoring")


@pytest.mark.parametrize("start", ["enable", "with", "runcall"])
def test_the_constructors_flags_hold_however_it_is_started(new_profile, start):
    profile = new_profile(subcalls=False, builtins=False)
    if start == "enable":
        assert profile.enable() is None
        branch()
        assert profile.disable() is None
    elif start == "with":
        with profile:
            branch()
    else:
        profile.runcall(branch)
    assert rows(profile).keys() - {"__exit__"} == {"branch", "leaf"}
    assert all(entry.calls is None for entry in profile.getstats())


def test_an_omitted_flag_keeps_its_last_value(new_profile):
    profile = new_profile()
    profile.enable(builtins=False)
    profile.disable()
    profile.runcall(branch)
    assert counts(profile) == {"branch": 1, "leaf": 1}


@pytest.mark.parametrize("flag", [0, 1, -1, None, "", "yes", [], [0]], ids=repr)
def test_flags_go_by_truth(new_profile, flag):
    constructed, enabled = new_profile(builtins=flag), new_profile(builtins=not flag)
    constructed.runcall(branch)
    enabled.enable(True, flag)
    branch()
    enabled.disable()
    assert (LEN in counts(constructed)) == (LEN in counts(enabled)) == bool(flag)


def test_enabling_a_running_profiler_applies_the_flags(new_profile):
    profile = new_profile()
    profile.enable()
    branch()
    profile.enable(builtins=False)
    branch()
    profile.enable(builtins=True)
    branch()
    profile.disable()
    assert [counts(profile)[name] for name in ("branch", "leaf", LEN)] == [3, 3, 2]
    assert not [callee for _, callee in edges(profile) if callee == "branch"]


def test_without_builtins_a_callback_belongs_to_the_nearest_python_caller(new_profile):
    def caller():
        sorted([1, 2], key=lambda item: item)

    profile = new_profile(builtins=False)
    profile.runcall(caller)
    assert rows(profile).keys() == {"caller", "<lambda>"}
    assert edges(profile) == {("caller", "<lambda>"): 2}


def test_disable_closes_the_open_calls(new_profile, clock):
    def outer():
        clock.now += 1
        inner()
        clock.now += 100

    def inner():
        clock.now += 2
        profile.disable()

    profile = new_profile(clock)
    profile.runcall(outer)
    assert stats_by_name(profile) == {
        "outer": (1, 1, 1, 3, {}),
        "inner": (1, 1, 2, 2, {"outer": (1, 1, 2, 2)}),
        DISABLE: (1, 1, 0, 0, {"inner": (1, 1, 0, 0)}),
    }


def test_data_adds_up_across_runs_and_survives_init(new_profile, hook):
    profile = new_profile()
    profile.runcall(leaf)
    profile.runcall(leaf)
    profile.__init__(hook=hook)
    profile.runcall(leaf)
    assert counts(profile) == {"leaf": 3}
    assert rows(profile)[DISABLE].callcount == 3


def test_clear_drops_the_rows_but_not_the_snapshot(new_profile):
    profile = new_profile()
    profile.runcall(leaf)
    profile.create_stats()
    snapshot = dict(profile.stats)
    assert profile.clear() is None
    assert profile.getstats() == []
    assert profile.stats == snapshot != {}


def test_clear_while_enabled_forgets_open_calls_and_goes_on(new_profile):
    def outer():
        leaf()
        profile.clear()
        branch()

    profile = new_profile()
    profile.runcall(outer)
    assert counts(profile) == {"branch": 1, "leaf": 1, LEN: 1}
    assert edges(profile) == {("branch", "leaf"): 1, ("branch", LEN): 1}


def test_getstats_gives_a_new_list_each_time():
    profile = Profile()
    assert profile.getstats() == []
    assert profile.getstats() is not profile.getstats()


def test_getstats_while_enabled_shows_finished_calls_and_goes_on(new_profile):
    def outer():
        leaf()
        seen = profile.getstats()
        leaf()
        return seen

    profile = new_profile(builtins=False)
    seen = profile.runcall(outer)
    assert [(entry.code, entry.callcount) for entry in seen] == [(leaf.__code__, 1)]
    assert counts(profile) == {"outer": 1, "leaf": 2}


def test_create_stats_disables_and_snapshot_stats_does_not(new_profile):
    profile = new_profile()
    assert not hasattr(profile, "stats")
    profile.enable()
    profile.snapshot_stats()
    early = profile.stats
    leaf()
    profile.create_stats()
    leaf()
    key = fastlsprof.label(leaf.__code__)
    assert key not in early
    assert profile.stats[key][:2] == (1, 1)
    assert counts(profile)["leaf"] == 1


@pytest.mark.parametrize("spell", [str, lambda path: path], ids=["str", "Path"])
def test_dump_stats_writes_the_marshalled_stats(tmp_path, spell):
    profile = Profile()
    profile.runcall(branch)
    path = tmp_path / "out.prof"
    profile.dump_stats(spell(path))
    assert marshal.loads(path.read_bytes()) == profile.stats == pstats.Stats(str(path)).stats
    assert list(tmp_path.iterdir()) == [path]


def test_dump_stats_stops_a_live_profiler_before_it_opens_the_file(new_profile, tmp_path):
    profile = new_profile()
    profile.enable()
    profile.dump_stats(tmp_path / "out.prof")
    assert installed_hooks() == {}
    assert not [name for name in counts(profile) if "open" in name]


def test_a_failed_dump_keeps_the_data(tmp_path):
    profile = Profile()
    profile.runcall(leaf)
    with pytest.raises(FileNotFoundError):
        profile.dump_stats(tmp_path / "missing" / "out.prof")
    assert counts(profile)["leaf"] == 1


@pytest.mark.parametrize(
    "sort", [-1, 0, 1, 2, "tottime", "cumul", pstats.SortKey.CALLS, ("calls", "name")], ids=str
)
def test_print_stats_prints_what_pstats_prints(clock, capsys, sort):
    clock.step = 1
    profile = Profile(clock)
    profile.runcall(branch)
    assert profile.print_stats(sort) is None
    printed = capsys.readouterr().out
    keys = sort if isinstance(sort, tuple) else (sort,)
    pstats.Stats(profile).strip_dirs().sort_stats(*keys).print_stats()
    assert printed == capsys.readouterr().out
    assert " __init__.py:" in printed


def test_print_stats_sorts_by_standard_name_and_refuses_a_list(capsys):
    profile = Profile()
    profile.runcall(leaf)
    profile.print_stats()
    assert "Ordered by: standard name" in capsys.readouterr().out
    with pytest.raises(TypeError):
        profile.print_stats(["calls"])


def test_print_stats_without_data_prints_one_line(capsys):
    Profile().print_stats()
    assert len(capsys.readouterr().out.strip().splitlines()) == 1


def test_run_uses_the_namespace_of_main(new_profile, monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "profiled_leaf", leaf, raising=False)
    profile = new_profile()
    assert profile.run("profiled_leaf()") is profile
    assert rows(profile).keys() == {"<built-in method builtins.exec>", "<module>", "leaf", DISABLE}
    assert edges(profile) == {
        ("<built-in method builtins.exec>", "<module>"): 1,
        ("<module>", "leaf"): 1,
    }
    assert fastlsprof.label(rows(profile)["<module>"].code) == ("<string>", 1, "<module>")


@pytest.mark.parametrize("command", ["y = x", compile("y = x", "<test>", "exec")])
def test_runctx_takes_source_or_code(command):
    profile, outer, inner = Profile(), {"x": 1}, {"x": 2}
    assert profile.runctx(command, outer, None) is profile
    profile.runctx(command, outer, inner)
    assert (outer["y"], inner["y"]) == (1, 2)


def test_runctx_lets_system_exit_through():
    with pytest.raises(SystemExit):
        Profile().runctx("raise SystemExit", {}, {})


def test_runcall_passes_every_keyword_on():
    assert Profile().runcall(dict, [("a", 0)], func=1, self=2) == {"a": 0, "func": 1, "self": 2}


def test_with_yields_the_profiler_and_lets_exceptions_through(new_profile):
    profile = new_profile()
    with pytest.raises(KeyError), profile as entered:
        raise KeyError
    assert entered is profile
    assert rows(profile).keys() == {"__exit__", DISABLE}
    assert edges(profile) == {("__exit__", DISABLE): 1}


def test_the_exit_row_stays_without_builtins(new_profile):
    with new_profile(builtins=False) as profile:
        pass
    assert rows(profile).keys() == {"__exit__"}


def test_only_the_python_class_takes_attributes_and_weak_references():
    profile, base = Profile(), fastlsprof.Profiler()
    profile.note = "kept"
    assert weakref.ref(profile)().note == "kept"
    assert isinstance(profile, fastlsprof.Profiler)
    with pytest.raises(AttributeError):
        base.note = "refused"
    with pytest.raises(TypeError):
        weakref.ref(base)


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.copy])
def test_a_profiler_cannot_be_copied(duplicate):
    with pytest.raises(TypeError):
        duplicate(Profile())


def test_the_signature_can_be_inspected():
    names = list(inspect.signature(Profile).parameters)
    assert names[:4] == ["timer", "timeunit", "subcalls", "builtins"]


SNAPSHOT = ["create_stats", "disable", "snapshot_stats", "getstats"]


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("profile.runcall(int)", ["enable", "disable"]),
        ("with profile: pass", ["enable", "disable"]),
        ("profile.run('1')", ["runctx", "enable", "disable"]),
        ("profile.dump_stats(path)", SNAPSHOT),
        ("pstats.Stats(profile)", SNAPSHOT),
    ],
)
def test_overrides_are_honoured(tmp_path, use, expected):
    called = []

    def spy(name):
        def method(self, *args):
            called.append(name)
            return getattr(Profile, name)(self, *args)

        return method

    profile = type(
        "Spy", (Profile,), {name: spy(name) for name in ["enable", "runctx", *SNAPSHOT]}
    )()
    profile.runcall(leaf)
    called.clear()
    exec(use, {"profile": profile, "path": tmp_path / "out.prof", "pstats": pstats})
    assert called == expected


def test_a_subclass_that_skips_init_gets_the_defaults():
    class Bare(Profile):
        def __init__(self):
            pass

    profile = Bare()
    profile.enable()
    debugger = sys.monitoring.get_tool(sys.monitoring.DEBUGGER_ID) if HAS_MONITORING else None
    branch()
    profile.disable()
    assert debugger != "fastlsprof"
    assert edges(profile) == {("branch", "leaf"): 1, ("branch", LEN): 1}


def test_the_module_has_cprofiles_names():
    assert set(cProfile.__all__) <= set(fastlsprof.__all__)
    assert callable(fastlsprof.main)


@pytest.fixture(params=["run", "runctx"])
def run(request):
    if request.param == "run":
        return fastlsprof.run
    return lambda statement, **options: fastlsprof.runctx(statement, {}, {}, **options)


def test_module_run_prints_or_dumps(run, capsys, tmp_path):
    assert run("len('')", sort="calls") is None
    assert "Ordered by: call count" in capsys.readouterr().out
    path = str(tmp_path / "out.prof")
    assert run("len('')", filename=path) is None
    assert capsys.readouterr().out == ""
    assert ("~", 0, LEN) in pstats.Stats(path).stats


def test_module_run_swallows_system_exit(run, capsys):
    run("raise SystemExit(3)")
    assert "function calls" in capsys.readouterr().out


def test_module_run_reports_before_an_exception_goes_on(run, capsys):
    with pytest.raises(ZeroDivisionError):
        run("1 / 0")
    assert "function calls" in capsys.readouterr().out


def test_module_run_under_another_profiler_raises_the_real_error(run, capsys):
    with Profile(), pytest.raises(ValueError, match="profil"):
        run("1")
    assert capsys.readouterr().out == ""


def test_a_profile_used_as_a_decorator_says_what_to_do():
    with pytest.raises(TypeError, match="not a decorator"):
        fastlsprof.Profile()(len)
