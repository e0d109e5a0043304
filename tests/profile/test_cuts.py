"""Profile.recording(clear=True): the periods add up to the profile that was never cut."""

import gc
import marshal
import types
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastlsprof
from support import Clock, leaf
from support.filtered import APP, load
from support.model import merged
from support.programs import programs, run_program, seeded
from support.third_party import need


def rows_of(table):
    return table.rows(*table.KEYS, *(metric.name for metric, _ in table.metrics())) if table else ()


def values_of(recording):
    track = recording._data.whole
    names = [symbol[:3] for symbol in track.functions.symbol]
    found = {
        (name, metric.name): column[row]
        for metric, column in track.functions.metrics()
        for row, name in enumerate(names)
    }
    for caller, callee, *row in rows_of(track.edges):
        found[names[caller], names[callee]] = row
    for function, line, *row in rows_of(track.hits):
        found[names[function], line] = row
    paths = [()]
    for parent, function, *row in list(rows_of(track.tree))[1:]:
        paths.append((*paths[parent], names[function]))
        found[paths[-1]] = row
    return found


class CuttingClock(Clock):
    """Cuts the profile in the middle of an event, as another thread might."""

    def __init__(self, every):
        super().__init__(step=1)
        self.every, self.parts, self.profile = every, [], None

    def __call__(self):
        if self.every and self.reads % self.every == 0:
            self.parts.append(self.profile.recording(clear=True))
        return super().__call__()


class Untouched:
    def enable(self, *flags):
        pass

    disable = clear = enable


def assert_parts_add_up(work, every, **options):
    results = []
    for clock in CuttingClock(0), CuttingClock(every):
        clock.profile = fastlsprof.Profile(clock, 1.0, **options)
        clock.profile.runcall(work, clock)
        results.append(values_of(merged([*clock.parts, clock.profile.recording()])))
    assert results[0] == results[1] != {}


OPTIONS = [{}, {"tree": True}, {"awaits": True}, {"only": APP, "lines": True, "tree": True}]


@pytest.mark.usefixtures("finalisers_may_raise")
@seeded(20)
@given(source=programs, options=st.sampled_from(OPTIONS), every=st.sampled_from([7, 31]))
def test_generated_programs(source, options, every):
    code = compile(source, APP, "exec")
    assert_parts_add_up(lambda clock: run_program(code, Untouched(), clock), every, **options)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_rows_of_libraries_and_parked_greenlets(options):
    need("greenlet")
    source = """
        import greenlet
        def visit(): each(greenlet.getcurrent().parent.switch)
        def main(clock):
            other = greenlet.greenlet(visit)
            while not other.dead: other.switch(); helper(2); Table()
    """
    assert_parts_add_up(load(source)["main"], 3, **options)


def test_an_open_call_counts_where_it_ends_and_each_period_can_be_saved(tmp_path, clock):
    def work():
        clock.now += 2
        leaf()
        profile.recording(clear=True).save(tmp_path / "first.prof")

    profile = fastlsprof.Profile(clock, 1.0, tree=True)
    profile.runcall(work)
    for recording, calls, time in (
        (fastlsprof.load(tmp_path / "first.prof"), 0, 2),
        (profile.recording(), 1, 0),
    ):
        (row,) = (f for f in recording.functions if f.name.endswith("work"))
        assert (row.calls, row.self_time) == (calls, time)
        assert "work" in recording.report() + recording.report("tree") + recording.report("graph")


def test_code_that_has_gone_is_let_go():
    code = marshal.loads(marshal.dumps(leaf.__code__))
    with fastlsprof.Profile() as profile:
        types.FunctionType(code, {})()
        code = weakref.ref(code)
        profile.recording(clear=True)
        gc.collect()  # without a GIL, only that frees code
        assert code() is None
