"""Profile(only=...): chosen code as in a full profile, and one row for each thing that it calls."""

import contextvars
import cProfile
import gc
import itertools
import signal
import sys
import threading
import weakref
from dis import get_instructions, opmap
from inspect import CO_GENERATOR

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastlsprof
from fastlsprof import MINE
from support import HAS_MONITORING, Clock, counts, in_threads, leaf, run_isolated
from support.differential import WORKLOADS, WRITTEN, written_program
from support.filtered import APP, by_name, load, record
from support.model import notes_of, paths
from support.programs import programs, run_program, seeded
from support.systems import needs_fork, needs_signals, needs_symlinks
from support.third_party import need

needs_monitoring = pytest.mark.skipif(not HAS_MONITORING, reason="needs sys.monitoring")


def test_a_library_function_is_one_row_with_all_below_it(hook):
    recording = record("def main(): clock.now += 1; helper(2); helper()", hook=hook)
    assert by_name(recording) == {"main": (1, 1, 29), "helper": (2, 28, 28)}


def test_own_code_that_a_library_calls_back_is_under_that_row(hook):
    source = """
        def callback(): clock.now += 10; helper()
        def main(): each(callback)
    """
    assert paths(record(source, hook=hook, tree=True).tree) == {
        "main": (1, 0),
        "main each": (1, 8),
        "main each callback": (2, 20),
        "main each callback helper": (2, 14),
    }


def test_folding_a_full_tree_gives_the_same(hook):
    source = """
        def callback(): clock.now += 10; helper(1); len("")
        def main():
            each(callback); sorted([1], key=lambda _: helper())
            for _ in items(): clock.now += 1
            try: fail()
            except KeyError: callback()
    """
    live = paths(record(source, hook=hook, tree=True).tree)
    folded = paths(record(source, hook=hook, tree=True, only=None).only(APP).tree)
    assert live == {path: row for path, row in folded.items() if "disable" not in path}


@pytest.mark.parametrize(
    ("statement", "row", "figures"),
    [
        ("table.method()", "Table.method", (1, 7, 7)),
        ("helper(*[1], **{})", "helper", (1, 14, 14)),
        ("helper(depth=0)", "helper", (1, 7, 7)),
        ("table()", "Table.__call__", (1, 8, 8)),
        ("functools.partial(helper, 0)()", "helper", (1, 7, 7)),
        ("cached(1); cached(1)", "cached", (1, 6, 6)),
        ("for _ in items(): pass", "items", (3, 16, 16)),
        ("for _ in hands_out(): pass", "hands_out.<locals>.<genexpr>", (3, 10, 10)),
    ],
)
def test_ways_to_call_a_library(hook, statement, row, figures):
    recording = record(f"table = Table()\ndef main():\n    {statement}", hook=hook)
    assert by_name(recording)[row] == figures
    assert by_name(recording)["main"][1] == 0


def test_a_library_class_is_one_row_and_an_own_one_is_its_constructor(hook):
    source = """
        class Own:
            def __init__(self): clock.now += 1
        def main(): Table(); Table(); Own(); int("1")
    """
    row = "<library.Table>" if hook == "monitoring" else "Table.__init__"
    assert by_name(record(source, hook=hook)) == {
        "main": (1, 0, 25),
        row: (2, 24, 24),
        "Own.__init__": (1, 1, 1),
    }


def test_operators_and_properties_stay_with_the_caller(hook):
    source = "table = Table()\ndef main(): helper(); table[0]; table.size"
    assert by_name(record(source, hook=hook)) == {"main": (1, 14, 21), "helper": (1, 7, 7)}


@needs_monitoring
def test_a_ufunc_gets_a_row():
    numpy = need("numpy")
    with fastlsprof.Profile(only=__file__) as profile:
        numpy.add(1, 2)
    assert counts(profile)["<numpy.add>"] == 1


def test_coroutines_of_both_sides_count_their_invocations(hook):
    source = """
        async def task(): await fetch(); await fetch()
        def main():
            for _ in task().__await__(): clock.now += 100
    """
    rows = {f.name: f for f in record(source, hook=hook, awaits=True).functions}
    assert (rows["task"].calls, rows["task"].invocations) == (3, 1)
    assert (rows["fetch"].calls, rows["fetch"].invocations, rows["fetch"].self_time) == (4, 2, 6)
    assert rows["task"].suspended_time == rows["fetch"].suspended_time == 200
    assert "pause" not in rows


def test_generated_code_belongs_to_its_module(hook):
    program = """
        import collections, dataclasses
        @dataclasses.dataclass
        class Credit: amount: int
        Point = collections.namedtuple("Point", "x")
        with Profile(only=fastlsprof.MINE) as profile:
            Credit(1) == Credit(1); Point(1)._replace(x=2); exec("leaf()", {"leaf": leaf})
        found = counts(profile)
        assert [found[name] for name in ("__init__", "__eq__", "<module>", "leaf")] == [2, 1, 1, 1]
        assert "_make" not in found
    """
    run_isolated(program, hook)


def own_figures(profile, file):
    """Of each own function, and each call of a builtin from one."""
    found = {}
    for entry in profile.getstats():
        if getattr(entry.code, "co_filename", None) == file:
            found[entry.code] = entry.callcount, entry.reccallcount
            for callee in entry.calls or ():
                if str(callee.code).startswith(("<built-in", "<method")):
                    found[entry.code, callee.code] = callee.callcount
    return found


def assert_same_as_a_full_profile(new_profile, source, flags=(True, True)):
    code = compile(source, APP, "exec")
    full = new_profile()
    run_program(code, full, Clock(), flags)
    assert own_figures(full, APP)
    for options in {}, {"tree": True}, {"timer": Clock(1), "timeunit": 1.0}:
        chosen = new_profile(only=APP, **options)
        run_program(code, chosen, Clock(), flags)
        assert own_figures(chosen, APP) == own_figures(full, APP)


@pytest.mark.parametrize("case", WRITTEN)
def test_written_programs_count_as_in_a_full_profile(new_profile, case):
    assert_same_as_a_full_profile(new_profile, written_program(case))


@pytest.mark.usefixtures("finalisers_may_raise")
@seeded(30)
@given(source=programs, builtins=st.booleans())
def test_generated_programs_count_as_in_a_full_profile(new_profile, source, builtins):
    assert_same_as_a_full_profile(new_profile, source, (True, builtins))


@pytest.mark.parametrize("module", ["ast", "difflib", "fractions", "pickle", "pprint"])
def test_a_module_chosen_by_name_counts_as_in_a_full_profile(new_profile, module):
    WORKLOADS[module]()
    full, chosen = new_profile(), new_profile(only=[module])
    for profile in (full, chosen):
        profile.runcall(WORKLOADS[module])
    file = sys.modules[module].__file__
    assert own_figures(chosen, file) == own_figures(full, file) != {}
    assert not notes_of(chosen.recording())


def test_a_name_that_matches_nothing_gets_a_note(new_profile):
    profile = new_profile(only=[MINE, "no_such_package"])
    profile.runcall(leaf)
    assert counts(profile) == {"leaf": 1}
    assert "'no_such_package'" in " ".join(notes_of(profile.recording()))


@pytest.mark.parametrize(("only", "error"), [(3, TypeError), ([], ValueError), ([""], ValueError)])
def test_a_choice_that_makes_no_sense_is_refused(only, error):
    with pytest.raises(error):
        fastlsprof.Profile(only=only)


def test_the_choice_cannot_change_under_recorded_calls():
    profile = fastlsprof.Profile(only=MINE)
    profile.runcall(leaf)
    with pytest.raises(ValueError, match="clear"):
        profile.__init__()
    profile.clear()
    profile.__init__(only="json")
    profile.runcall(leaf)
    assert counts(profile) == {}


def test_calls_from_a_frame_that_was_running_count(new_profile):
    names = load("def main(profile):\n    profile.enable(); helper(); len(''); profile.disable()")
    profile = new_profile(only=APP)
    names["main"](profile)
    assert counts(profile) == {"helper": 1, "<built-in method builtins.len>": 1}


def test_a_generator_that_began_earlier_can_be_thrown_into(new_profile):
    source = """
        def catcher():
            try: yield
            except KeyError: helper(); yield
    """
    generator = load(source)["catcher"]()
    next(generator)
    profile = new_profile(only=APP)
    profile.runcall(generator.throw, KeyError)
    assert counts(profile) == {"catcher": 1, "helper": 1}


def test_threads_start_at_their_own_code(new_profile):
    main = load("def main():\n    for _ in range(50): helper()")["main"]
    profile = new_profile(only=APP, threads="all", tree=True)
    profile.runcall(in_threads, main, main, main)
    calls = {path: row[0] for path, row in paths(profile.recording().tree).items()}
    assert calls == {"main": 3, "main helper": 150}


def test_profilers_with_different_choices_and_a_full_one_run_side_by_side():
    main = load("def main(): helper(); len('')")["main"]
    choices = APP, "/installed", None
    profiles = [fastlsprof.Profile(only=only, threads="current") for only in choices]

    def nest(rest):
        if rest:
            with rest[0]:
                main()
                in_threads(lambda: nest(rest[1:]))
                main()

    nest(profiles)
    names = "main", "helper", "inner", "<built-in method builtins.len>"
    assert [[counts(p).get(name, 0) for name in names] for p in profiles] == [
        [2, 2, 0, 2],
        [0, 2, 2, 2],
        [2, 2, 2, 4],
    ]


def test_greenlets_that_are_imported_while_recording_keep_their_stacks(hook):
    need("greenlet")
    program = """
        import site; site.main()
        def visit(): main.switch(); leaf()
        def work():
            global main
            import greenlet
            main, other = greenlet.getcurrent(), greenlet.greenlet(visit)
            other.switch(); leaf(); other.switch()
        profile = Profile(only=fastlsprof.MINE, builtins=False)
        profile.runcall(work)
        (row,) = (f for f in profile.recording().functions if f.name == "leaf")
        assert sorted(f.name for f in row.callers) == ["visit", "work"], row.callers
    """
    run_isolated(program, hook)


@pytest.mark.parametrize("later", [fastlsprof.Profile, cProfile.Profile])
def test_a_full_profile_afterwards_misses_nothing(new_profile, later):
    main = load("def main(): helper(1); [*items()]")["main"]
    before, after = later(), later()
    before.runcall(main)
    new_profile(only=APP).runcall(main)
    after.runcall(main)
    assert counts(after) == counts(before)


@needs_monitoring
def test_other_tools_keep_their_events_and_what_they_disabled():
    monitoring, main, heard = sys.monitoring, load("def main(): helper()")["main"], []

    def started(code, offset):
        heard.append(code.co_name)
        return monitoring.DISABLE if code.co_name == "helper" else None

    monitoring.use_tool_id(1, "coverage")
    try:
        monitoring.register_callback(1, monitoring.events.PY_START, started)
        monitoring.set_events(1, monitoring.events.PY_START)
        for _ in range(3):
            profile = fastlsprof.Profile(lines=True, only=APP)
            profile.runcall(main)
    finally:
        monitoring.set_events(1, 0)
        monitoring.register_callback(1, monitoring.events.PY_START, None)
        monitoring.free_tool_id(1)
    assert [heard.count(name) for name in ("main", "helper", "inner")] == [3, 1, 3]
    assert counts(profile) == {"main": 1, "helper": 1}
    assert [monitoring.get_tool(tool) for tool in range(2, 6)] == [None] * 4


@needs_monitoring
def test_the_profilers_id_stays_free_for_a_full_profile():
    full = fastlsprof.Profile(hook="monitoring")
    with fastlsprof.Profile(only=APP, threads="all"):
        thread = threading.Thread(target=full.runcall, args=[leaf])
        thread.start()
        thread.join()
    assert counts(full)["leaf"] == 1


@needs_monitoring
def test_reserved_ids_are_left_alone():
    with fastlsprof.Profile(lines=True):
        assert [sys.monitoring.get_tool(tool) for tool in (0, 1, 5)] == [None] * 3


@needs_monitoring
@pytest.mark.parametrize("tool", [2, 3, 4])
@pytest.mark.parametrize("only", [None, APP])
def test_what_an_ids_last_owner_disabled_is_recorded(tool, only):
    monitoring, main = sys.monitoring, load("def main(): helper()")["main"]
    monitoring.use_tool_id(tool, "earlier")
    monitoring.register_callback(tool, monitoring.events.PY_START, lambda *_: monitoring.DISABLE)
    monitoring.set_events(tool, monitoring.events.PY_START)
    main()
    monitoring.set_events(tool, 0)
    monitoring.register_callback(tool, monitoring.events.PY_START, None)
    monitoring.free_tool_id(tool)
    fastlsprof.Profile(only=None if only else APP).runcall(int)
    profile = fastlsprof.Profile(only=only)
    profile.runcall(main)
    assert [counts(profile).get(name) for name in ("main", "helper")] == [1, 1]


@needs_monitoring
def test_code_that_has_no_events_is_no_loss(unraisable):
    names = load("def silent(): pass\ndef main(): silent()")
    code = names["silent"].__code__
    start = list(get_instructions(code))[1].offset  # after RESUME and its cache
    without_resume = bytes([opmap["NOP"], 0]) * (start // 2) + code.co_code[start:]
    names["silent"].__code__ = code.replace(co_code=without_resume)
    profile = fastlsprof.Profile(only=APP)
    profile.runcall(names["main"])
    assert counts(profile) == {"main": 1}
    assert not unraisable


@needs_monitoring
def test_with_too_few_ids_only_still_works_and_lines_say_why_not():
    for tool in (3, 4, 5):
        sys.monitoring.use_tool_id(tool, "other")
    try:
        assert by_name(record("def main(): helper()")) == {"main": (1, 0, 7), "helper": (1, 7, 7)}
        with pytest.raises(ValueError, match="other tools"):
            fastlsprof.Profile(lines=True).enable()
    finally:
        for tool in (3, 4, 5):
            sys.monitoring.free_tool_id(tool)


@needs_monitoring
@needs_fork
def test_a_fork_finishes_giving_the_ids_back_for_a_thread_that_it_lost():
    printed = run_isolated("""
        import os, sys, threading, warnings, fastlsprof
        warnings.simplefilter("ignore")
        stopping, forked = threading.Event(), threading.Event()

        def pause(event, arguments):
            if event == "sys.monitoring.register_callback" and arguments[0] is None:
                if threading.current_thread() is thread:
                    stopping.set()
                    forked.wait()

        thread = threading.Thread(target=fastlsprof.Profile(lines=True).runcall, args=[int])
        sys.addaudithook(pause)
        thread.start()
        stopping.wait()
        if os.fork() == 0:
            print([sys.monitoring.get_tool(tool) for tool in range(6)], flush=True)
            fastlsprof.Profile(lines=True).runcall(int)
            os._exit(0)
        forked.set()
        os.wait()
    """)
    assert printed == str([None] * 6)


def test_classes_that_were_called_can_die(new_profile):
    main = load("def main(): kind = type('Passing', (), {}); kind(); return kind")["main"]
    profile = new_profile(only=APP)
    kind = weakref.ref(profile.runcall(main))
    gc.collect()
    assert kind() is None


@pytest.mark.parametrize("only", [APP, "elsewhere"])
def test_code_that_has_run_can_die_while_recording(new_profile, only):
    with new_profile(only=only) as profile:
        codes = [compile("for _ in 'ab': len('')", APP, "exec") for _ in range(1000)]
        for code in codes:
            exec(code, {})
        references = [weakref.ref(code) for code in codes]
        del codes, code
        profile.recording(clear=True)
        gc.collect()
        assert not any(reference() for reference in references)


def test_new_code_at_the_address_of_dead_code_is_filtered_afresh(new_profile):
    calls = 0
    with new_profile(only=APP) as profile:
        for file in [APP, "/installed/other.py"] * 400:
            exec(compile("", file, "exec"), {})
            calls += counts(profile).get("<module>", 0)
            profile.clear()
    assert calls == 400


@needs_monitoring
def test_overlapping_profilers_of_one_kind_go_through_known_code_once(monkeypatch):
    from fastlsprof._recorders.filter import CodeFilter

    main, asked, includes = load("def main(): pass")["main"], [], CodeFilter.includes
    monkeypatch.setattr(CodeFilter, "includes", lambda *a: asked.append(a[1]) or includes(*a))

    def request(work, only=APP):
        profile = fastlsprof.Profile(only=only, context=True)
        contextvars.Context().run(profile.runcall, work)
        return profile

    with fastlsprof.Profile(only="elsewhere", threads="current"):
        main()
        request(int)
        asked.clear()
        request(int)
        assert APP not in asked
        assert counts(request(main)) == {"main": 1}
        late = load("def late(): pass")["late"]
        late()
        assert counts(request(late)) == {"late": 1}
        helper = main.__globals__["helper"]
        helper()
        assert counts(request(helper, only="/installed"))["inner"] == 1


def test_a_callable_without_weak_references_keeps_nothing_alive(new_profile):
    numpy = need("numpy")
    main = load("def main(make): f = lambda x: x; make(f, 1, 1)(0); return f")["main"]
    profile = new_profile(only=APP)
    function = weakref.ref(profile.runcall(main, numpy.frompyfunc))
    gc.collect()
    assert function() is None


def test_new_code_is_filtered_at_the_recursion_limit(new_profile, unraisable):
    source = """
        def main(fresh):
            try: main(fresh)
            except RecursionError: fresh()
    """
    profile = new_profile(only=[APP, __file__])
    profile.runcall(load(source)["main"], lambda: None)
    assert counts(profile)["<lambda>"] == 1
    assert not unraisable


def fail_to_filter(monkeypatch, times, kind=TimeoutError):
    from fastlsprof._analysis.filter import Filter

    includes, errors = Filter.includes, [kind] * times

    def failing(self, file, module=None):
        if file == "/project/late.py" and errors:
            raise errors.pop()
        return includes(self, file, module)

    monkeypatch.setattr(Filter, "includes", failing)
    return load("def main(code): exec(code)")["main"], compile("", "/project/late.py", "exec")


def test_an_error_that_interrupts_the_filter_reaches_the_program(new_profile, monkeypatch):
    with pytest.raises(TimeoutError):
        new_profile(only=APP).runcall(*fail_to_filter(monkeypatch, times=1))


@needs_signals
@pytest.mark.parametrize("kind", [TimeoutError, ValueError, AttributeError])
def test_no_answer_of_the_filter_swallows_an_interruption(tmp_path, kind):
    from fastlsprof._recorders.filter import CodeFilter

    file = str(tmp_path / "missing" / "file.py")

    def interrupt(frame, event, argument):
        nonlocal steps_left
        # A signal handler does not run in a generator that is being dropped.
        if event in ("call", "line") and not frame.f_code.co_flags & CO_GENERATOR:
            steps_left -= 1
            if steps_left < 0:
                raise kind
        return interrupt

    for steps in itertools.count():
        code_filter, steps_left = CodeFilter([MINE, "name", tmp_path]), steps
        sys.settrace(interrupt)
        try:
            code_filter.includes(file, None)
            code_filter.label(Clock)
        except kind:
            continue
        finally:
            sys.settrace(None)
        assert steps_left >= 0
        break


@needs_symlinks
def test_a_path_is_matched_through_links_even_if_its_file_is_missing(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "real")
    with fastlsprof.Profile(only=tmp_path / "real") as profile:
        for name in "app.zip/main.py", "\ud800.py", "\0.py":
            exec(compile("", "", "exec").replace(co_filename=str(tmp_path / "link" / name)))
    assert len([e for e in profile.getstats() if getattr(e.code, "co_name", "") == "<module>"]) == 3


@pytest.mark.parametrize("kind", [MemoryError, RecursionError])
def test_a_watchdogs_error_is_not_taken_for_the_filters(new_profile, monkeypatch, kind):
    with pytest.raises(kind):
        new_profile(only=APP).runcall(*fail_to_filter(monkeypatch, times=1, kind=kind))


@needs_monitoring
def test_an_error_that_interrupts_the_start_reaches_the_program(monkeypatch):
    with fastlsprof.Profile(only=APP, threads="current"):
        main, code = fail_to_filter(monkeypatch, times=0)
        main(code)
        fail_to_filter(monkeypatch, times=1)
        with pytest.raises(TimeoutError):
            fastlsprof.Profile(only=APP, context=True).enable()
    assert [sys.monitoring.get_tool(tool) for tool in range(2, 6)] == [None] * 4


def test_the_filters_own_error_is_reported_and_not_raised(new_profile, monkeypatch, unraisable):
    profile = new_profile(only=APP)
    profile.runcall(*fail_to_filter(monkeypatch, times=100))
    assert counts(profile)["<module>"] == 1
    assert len(unraisable) == 1


def test_finalizers_can_run_new_code_while_the_interpreter_shuts_down():
    printed = run_isolated("""
        import os, sys, fastlsprof
        from fastlsprof._recorders import filter as code_filter

        class Late:
            code = compile("write(1, b'ran')", "/project/late.py", "exec")
            def __del__(self, run=exec, names={"write": os.write}):
                run(self.code, names)

        sys.late = Late(), code_filter
        fastlsprof.Profile(lines=True).enable()
    """)
    assert printed == "ran"


@pytest.mark.skipif(threading.current_thread() is not threading.main_thread(), reason="signals")
def test_ctrl_c_while_code_is_filtered_reaches_the_program(new_profile, monkeypatch):
    from fastlsprof._analysis.filter import Filter

    includes = Filter.includes

    def interrupted(self, file, module=None):
        if file == APP:
            signal.raise_signal(signal.SIGINT)
        return includes(self, file, module)

    monkeypatch.setattr(Filter, "includes", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    try:
        with pytest.raises(KeyboardInterrupt):
            new_profile(only=APP).runcall(load("def main(): pass")["main"])
    finally:
        signal.signal(signal.SIGINT, before)
