"""scope and Scopes. Times are exact: the clock moves only by spend()."""

import asyncio
import copy
import functools
import gc
import inspect
import pickle
import pstats
import sys
import threading
import traceback
import types
import weakref

import pytest

import fastlsprof
from fastlsprof import Scopes, _core, scope
from fastlsprof._analysis.overhead import Cost
from support import counts, in_threads, run_isolated
from support.sampled import needs_sampling
from support.scope_recordings import ManualScopes
from support.systems import needs_fork

A, B, C = scope("a"), scope("b"), scope("c")
now = 0


def spend(seconds):
    global now
    now += seconds
    _core.scopes_set_time(now)


@pytest.fixture
def scopes():
    spend(0)  # other tests set the clock too
    with ManualScopes() as recorder:
        yield recorder


def paths(source):
    """{path: (calls, self time, total time)}"""
    root = (source.recording() if isinstance(source, Scopes) else source).tree
    found, waiting = {}, [("", node) for node in (root.children if root else ())]
    while waiting:
        above, node = waiting.pop()
        path = above + node.function.name
        assert path not in found
        found[path] = node.calls, node.self_time, node.total_time
        waiting += [(path + "/", child) for child in node.children]
    return found


def notes(recorder):
    return " ".join(note.text for note in recorder.recording()._data.info.notes)


@A
def double(number: int, *, by=2) -> int:
    """Twice the number."""
    spend(1)
    return number * by


class Thing:
    @A
    def method(self, x):
        return self, x

    @A
    @staticmethod
    def static_inside(x):
        return x

    @staticmethod
    @A
    def static_outside(x):
        return x

    @A
    @classmethod
    def class_inside(cls, x):
        return cls, x

    @classmethod
    @A
    def class_outside(cls, x):
        return cls, x


class TestBlocks:
    def test_nesting(self, scopes):
        with A as entered:
            spend(1)
            for _ in range(2):
                with scope("b"):
                    spend(3)
        spend(100)
        with B:
            spend(5)
        assert entered is A
        assert paths(scopes) == {"a": (1, 1, 7), "a/b": (2, 6, 6), "b": (1, 5, 5)}
        assert notes(scopes) == ""

    def test_recursion_counts_time_once(self, scopes):
        with A, B, A:
            spend(2)
        stats = {key[2]: row[:4] for key, row in pstats.Stats(scopes).stats.items()}
        assert stats == {"a": (1, 2, 2, 2), "b": (1, 1, 0, 2)}

    def test_switch_starts_a_sibling(self, scopes):
        with A, scope("job", layer="db", phase="plan") as job:
            spend(1)
            job.switch("run")
            spend(2)
            job.switch(phase="plan")
            spend(4)
        job.switch("not open")
        table = scopes.recording()._data.whole.functions
        rows = zip(table.symbol, table.calls, table.total_time, strict=True)
        assert {(symbol.layer, symbol.phase): figures for symbol, *figures in rows} == {
            ("", ""): [1, 7],
            ("db", "plan"): [2, 5],
            ("db", "run"): [1, 2],
        }
        assert sum(row[2] for row in pstats.Stats(scopes).stats.values()) == 7

    def test_left_open(self, scopes):
        A.__enter__()
        spend(2)
        scopes.disable()
        assert paths(scopes) == {"a": (1, 2, 2)}
        assert notes(scopes).startswith("Left open") and "'a'" in notes(scopes)

    def test_out_of_order(self, scopes):
        with C:
            with A:
                B.__enter__()
                spend(2)
            spend(3)
            B.__exit__()
            spend(4)
        assert paths(scopes) == {"c": (1, 7, 9), "c/a": (1, 0, 2), "c/a/b": (1, 2, 2)}
        assert notes(scopes).startswith("Closed out of order") and "'b'" in notes(scopes)

    @pytest.mark.parametrize(
        ("name", "shown"),
        [("", ""), ("é 名", "é 名"), ("a\0b", r"a\x00b"), ("\udc80", r"\udc80"), ("x" * 999,) * 2],
    )
    def test_odd_names(self, scopes, name, shown):
        with scope(name, layer=name, phase=name):
            spend(1)
        assert paths(scopes) == {shown: (1, 1, 1)}
        assert "1" in scopes.recording().report()

    def test_a_copy_is_the_same_scope(self, scopes):
        original = scope("a", layer="l", phase="p", subtract=True)
        for each in original, copy.deepcopy(original), pickle.loads(pickle.dumps(original)):
            with each:
                spend(1)
        assert paths(scopes) == {"a": (3, 3, 3)}

    @pytest.mark.parametrize(
        ("mistake", "message"),
        [
            (lambda: scope(len), "name must be a str"),
            (lambda: scope(lambda: 0), "write @scope"),
            (lambda: scope("a", layer=1), "layer must be a str"),
            (lambda: A.switch(1), "phase must be a str"),
            (lambda: A(Thing), "can decorate a function"),
            (lambda: A(property()), "can decorate a function"),
        ],
    )
    def test_mistakes(self, mistake, message):
        with pytest.raises(TypeError, match=message):
            mistake()


class TestFunctions:
    def test_calls(self, scopes):
        assert (double(2), double(2, by=5), A(functools.partial(double, 3))()) == (4, 10, 6)
        assert paths(scopes) == {"a": (3, 2, 3), "a/a": (1, 1, 1)}

    def test_methods(self, scopes):
        thing = Thing()
        assert thing.method(1) == Thing.method(thing, 1) == (thing, 1)
        assert thing.static_inside(1) == thing.static_outside(1) == 1
        assert thing.class_inside(1) == Thing.class_outside(1) == (Thing, 1)
        assert paths(scopes) == {"a": (6, 0, 0)}

    def test_it_looks_like_the_function(self):
        assert inspect.isfunction(double) and inspect.isfunction(B(double))
        assert (double.__name__, double.__doc__) == ("double", "Twice the number.")
        assert str(inspect.signature(double)) == "(number: int, *, by=2) -> int"
        assert str(inspect.signature(Thing().method)) == "(x)"
        assert "return number * by" in inspect.getsource(double)
        for function in double, Thing.method:
            assert pickle.loads(pickle.dumps(function)) is copy.deepcopy(function) is function

    def test_an_exception_passes_with_no_added_frame(self, scopes):
        with pytest.raises(TypeError) as caught:
            double(None)
        assert [frame.name for frame in traceback.extract_tb(caught.tb)][1:] == ["double"]
        assert paths(scopes) == {"a": (1, 1, 1)}

    def test_endless_recursion_is_an_error_and_closes_all(self, scopes):
        endless = A(lambda: endless())
        with pytest.raises(RecursionError):
            endless()
        scopes.disable()
        assert notes(scopes) == ""

    @pytest.mark.parametrize(("value", "bare"), [("1", True), ("0", False), ("", False)])
    def test_no_scopes(self, monkeypatch, value, bare):
        monkeypatch.setenv("FASTLSPROF_NO_SCOPES", value)
        assert (A(spend) is spend) == bare

    def test_the_first_decoration_is_not_in_a_profile(self, hook):
        program = """
            mark = fastlsprof.scope("a")
            with Profile(builtins=False) as profile:
                mark(leaf)()
            print(sorted(counts(profile).keys() - {"__exit__"}))
        """
        assert run_isolated(program, hook) == "['leaf']"

    def test_a_failed_import_leaves_the_function_bare(self, monkeypatch, unraisable):
        monkeypatch.setitem(sys.modules, "fastlsprof._recorders.scope_decorator", None)
        assert A(spend) is spend
        assert [report.exc_type for report in unraisable] == [ModuleNotFoundError]


@A
def echo():
    with B:
        spend(1)
        try:
            received = yield "first"
        except KeyError:
            received = "caught"
        finally:
            spend(2)
    yield received
    return "end"


class TestGenerators:
    @pytest.mark.parametrize(
        ("method", "argument", "item"), [("send", 5, 5), ("throw", KeyError(), "caught")]
    )
    def test_the_consumer_is_left_out(self, scopes, method, argument, item):
        assert inspect.isgeneratorfunction(echo)
        generator = echo()
        assert (generator.__name__, next(generator)) == ("echo", "first")
        assert paths(scopes) == {"a": (1, 0, 1), "a/b": (1, 1, 1)}
        with C:
            spend(10)
        assert getattr(generator, method)(argument) == item
        with pytest.raises(StopIteration, match="end"):
            next(generator)
        assert paths(scopes) == {"a": (1, 0, 3), "a/b": (1, 3, 3), "c": (1, 10, 10)}

    def test_close(self, scopes):
        generator = echo()
        next(generator)
        generator.close()
        scopes.disable()
        assert (paths(scopes), notes(scopes)) == ({"a": (1, 0, 3), "a/b": (1, 3, 3)}, "")

    def test_an_uncaught_exception_comes_back_unchanged(self, scopes):
        generator, error = echo(), OSError()
        next(generator)
        with pytest.raises(OSError) as caught:
            generator.throw(error)
        assert caught.value is error and error.__context__ is None
        assert traceback.extract_tb(caught.tb)[-1].name == "echo"

    def test_resumed_after_a_clear(self, scopes):
        generator = echo()
        next(generator)
        scopes.clear()
        list(generator)
        assert paths(scopes) == {"a": (1, 2, 2)}

    def test_items_are_not_kept_alive(self):
        generator = A(lambda: (yield Thing()))()
        item = weakref.ref(next(generator))
        assert item() is None

    def test_a_generator_based_coroutine_can_be_awaited(self):
        @A
        @types.coroutine
        def old():
            yield
            return 1

        async def main():
            return await old()

        assert asyncio.run(main()) == 1

    def test_async(self, scopes):
        @A
        async def stream():
            await asyncio.sleep(0)
            spend(1)
            try:
                yield (yield 1)
            except KeyError:
                yield "caught"
            finally:
                spend(2)

        async def main():
            items = stream()
            assert await anext(items) == 1
            spend(10)
            assert await items.asend(5) == 5
            assert await items.athrow(KeyError()) == "caught"
            await items.aclose()
            assert [item async for item in stream()] == [1, None]

        assert inspect.isasyncgenfunction(stream)
        asyncio.run(main())
        assert paths(scopes) == {"a": (2, 6, 6)}

    def test_the_loop_closes_an_unfinished_one_once(self, caplog):
        closed = []

        @A
        async def stream():
            try:
                yield
            finally:
                await asyncio.sleep(0)
                closed.append(True)

        async def main(items):
            await anext(items)

        kept = stream()
        asyncio.run(main(kept))
        assert (closed, caplog.text) == ([True], "")


class TestConcurrency:
    def test_threads(self, scopes):
        barrier = threading.Barrier(2, action=lambda: spend(1))

        def work(region):
            threading.current_thread().name = repr(region)
            with region:
                barrier.wait()

        in_threads(lambda: work(A), lambda: work(B))
        threads = scopes.recording().threads
        assert {thread.name: paths(thread) for thread in threads} == {
            "<scope a>": {"a": (1, 1, 1)},
            "<scope b>": {"b": (1, 1, 1)},
        }

    def test_many_threads_are_folded(self, scopes):
        for _ in range(300):
            in_threads(lambda: double(1))
        assert paths(scopes) == {"a": (300, 300, 300)}
        assert len(scopes.recording().threads) < 300

    def test_tasks(self, scopes):
        async def work(seconds):
            await asyncio.sleep(0)
            with C:
                spend(seconds)
            return seconds

        async def main():
            return await asyncio.gather(A(work)(1), B(work)(2))

        assert inspect.iscoroutinefunction(A(work))
        assert asyncio.run(main()) == [1, 2]
        expected = {"a": (1, 0, 1), "a/c": (1, 1, 1), "b": (1, 1, 3), "b/c": (1, 2, 2)}
        assert (paths(scopes), notes(scopes)) == (expected, "")

    def test_greenlets(self, scopes):
        greenlet = pytest.importorskip("greenlet").greenlet

        @B
        def work():
            spend(1)
            other.parent.switch()
            spend(2)

        other = greenlet(work)
        with A:
            other.switch()
            spend(4)
        other.switch()
        assert (paths(scopes), notes(scopes)) == ({"a": (1, 5, 5), "b": (1, 7, 7)}, "")

    def test_an_exception_from_a_signal_handler_is_not_lost(self):
        program = """
            import contextvars, signal
            from fastlsprof._recorders import scopes as _scopes
            def interrupt():
                _scopes.current_greenlet = lambda: None
                signal.raise_signal(signal.SIGTERM)
            signal.signal(signal.SIGTERM, lambda *_: sys.exit("stop"))
            with fastlsprof.Scopes():
                _scopes.current_greenlet = interrupt
                try:
                    fastlsprof.scope("a")(leaf)()
                    leaf()
                except SystemExit as error:
                    print(error)
        """
        assert run_isolated(program) == "stop"

    @needs_fork
    def test_fork_while_another_thread_reads(self):
        program = """
            import threading, warnings
            from fastlsprof._recorders import scopes as _scopes
            warnings.simplefilter("ignore")
            step = threading.Barrier(2)
            def hold():
                with fastlsprof.scope("held"), _scopes._lock:
                    step.wait(), step.wait()
            with fastlsprof.Scopes() as scopes:
                threading.Thread(target=hold).start()
                step.wait()
                if os.fork() == 0:
                    print(scopes.recording()._data.info.notes[0].text, flush=True)
                    os._exit(0)
                os.wait(), step.wait()
        """
        assert run_isolated(program).endswith("with their thread: 'held'.")

    def test_shutdown_while_recording(self):
        program = """
            class Late:
                def __del__(self, mark=fastlsprof.scope("late"), write=os.write):
                    with mark:
                        mark(write)(1, b"done")
            late, scopes = Late(), fastlsprof.Scopes()
            scopes.enable()
        """
        assert run_isolated(program) == "done"


class TestRecorder:
    def test_enable_and_disable_at_depth(self):
        scopes = ManualScopes()
        with A:
            scopes.enable()
            scopes.enable()
            with B:
                spend(1)
                scopes.disable()
                spend(10)
                scopes.enable()
        assert scopes.runcall(double, 1) == 2
        assert paths(scopes) == {"b": (1, 1, 1), "a": (1, 1, 1)}

    def test_recording_and_clear_at_depth(self, scopes):
        with A:
            spend(1)
            early = scopes.recording()
            spend(1)
            assert paths(scopes) == {"a": (1, 2, 2)}
            scopes.clear()
            with B:
                spend(4)
        assert (paths(early), paths(scopes)) == ({"a": (1, 1, 1)}, {"b": (1, 4, 4)})

    def test_one_at_a_time(self):
        first = Scopes(max_nodes=10**30)
        first.enable()
        with pytest.raises(ValueError, match="already enabled"):
            Scopes().enable()
        del first
        gc.collect()
        assert Scopes().runcall(double, 1) == 2

    def test_node_budget(self):
        with ManualScopes(max_nodes=1) as scopes, C:
            list(echo())
            double(1)
        assert paths(scopes) == {"c": (1, 0, 4), "c/<truncated>": (2, 4, 4)}
        assert "max_nodes" in notes(scopes)
        with pytest.raises(ValueError, match="at least 1"):
            Scopes(max_nodes=0)

    def test_overhead_is_moved_and_never_exceeds_the_time(self, scopes):
        with A:
            spend(10)
            for seconds, region in (5, B), (5, B), (1, C):
                with region:
                    spend(seconds)
        scopes._cost = Cost(inside=2, outside=1)
        expected = {"a": (1, 5, 11), "a/b": (2, 6, 6), "a/c": (1, 0, 0), "OVERHEAD": (0, 10, 10)}
        assert paths(scopes) == expected

    def test_overhead_on_the_real_clock(self):
        with Scopes() as scopes, A:
            for _ in range(1000):
                with B:
                    pass
        found = paths(scopes)
        assert found["a/b"][0] == 1000 and found["OVERHEAD"][1] > 0
        assert min(map(min, found.values())) >= 0
        assert found["a"][2] == pytest.approx(found["a"][1] + found["a/b"][2])

    def test_beside_a_profile(self, scopes, new_profile):
        with new_profile(builtins=False) as profile:
            double(1)
        assert counts(profile).keys() - {"__exit__"} == {"double", "spend"}
        assert paths(scopes) == {"a": (1, 1, 1)}

    @needs_sampling
    def test_beside_a_sampler(self, scopes):
        with fastlsprof.Sampler(0.0001):
            for _ in range(20_000):
                double(1)
        assert paths(scopes) == {"a": (20_000,) * 3}


class TestTakingAndClearing:
    @staticmethod
    def take(scopes):
        return paths(scopes.recording(clear=True))

    def test_an_open_scope_gives_each_period_its_time_and_counts_where_it_ends(self, scopes):
        with A:
            spend(1)
            with B:
                spend(2)
            with C:
                spend(4)
                assert self.take(scopes) == {"a": (0, 1, 7), "a/b": (1, 2, 2), "a/c": (0, 4, 4)}
                spend(8)
                assert self.take(scopes) == {"a": (0, 0, 8), "a/c": (0, 8, 8)}
                spend(16)
        assert notes(scopes) == ""
        assert self.take(scopes) == {"a": (1, 0, 16), "a/c": (1, 16, 16)}
        assert self.take(scopes) == {}

    def test_a_suspended_generator_is_counted_once(self, scopes):
        @A
        def steps():
            spend(1)
            yield
            spend(2)

        next(generator := steps())
        assert self.take(scopes) == {"a": (1, 1, 1)}
        next(generator, None)
        assert self.take(scopes) == {"a": (0, 2, 2)}

    def test_the_scopes_of_waiting_tasks_stay_open(self, scopes):
        async def wait(event):
            with A:
                await event.wait()

        async def main():
            event = asyncio.Event()
            tasks = [asyncio.create_task(wait(event)) for _ in range(3)]
            await asyncio.sleep(0)
            with B:
                spend(1)
            assert self.take(scopes) == {"a": (0, 3, 3), "b": (1, 1, 1)}
            spend(2)
            event.set()
            await asyncio.gather(*tasks)

        asyncio.run(main())
        assert self.take(scopes) == {"a": (3, 6, 6)}

    def test_an_open_scope_outlasts_the_many_names_that_are_forgotten(self, scopes):
        for number in range(2000):
            with scope(str(number)):
                pass
        with A:
            assert len(self.take(scopes)) == 2001
            spend(1)
        assert self.take(scopes) == {"a": (1, 1, 1)}

    def test_what_was_recorded_before_a_pause_is_taken_too(self, scopes):
        with A:
            spend(1)
        scopes.disable()
        assert self.take(scopes) == {"a": (1, 1, 1)}
        assert self.take(scopes) == {}

    def test_no_call_of_a_busy_thread_is_lost_or_doubled(self, scopes):
        def work():
            for _ in range(200_000):
                with A, B:
                    pass

        thread, periods = threading.Thread(target=work), []
        thread.start()
        while thread.is_alive():
            thread.join(0.001)  # A loop of quick system calls can keep the GIL from it for good.
            periods.append(self.take(scopes))
        periods.append(self.take(scopes))
        for path in "a", "a/b":
            assert sum(period[path][0] for period in periods if path in period) == 200_000
