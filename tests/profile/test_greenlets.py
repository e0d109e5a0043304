"""Each greenlet has a stack of its own."""

import os
import sysconfig

import pytest

from support import counts, edges, in_threads, leaf, rows, run_isolated

greenlet = pytest.importorskip("greenlet")
SITE = f"sys.path.append({os.path.dirname(os.path.dirname(greenlet.__file__))!r})\n"


@pytest.fixture
def worker(clock):
    def worker(ticks):
        for _ in range(2):
            clock.now += ticks
            greenlet.getcurrent().parent.switch()
            leaf()

    return worker


@pytest.mark.parametrize("builtins", [True, False])
def test_switched_out_time_is_left_out_and_nothing_is_recursive(
    new_profile, clock, worker, builtins
):
    def schedule():
        one, two = greenlet.greenlet(worker), greenlet.greenlet(worker)
        one.switch(1)
        two.switch(10)
        for task in two, one, one, two:
            clock.now += 100
            task.switch()

    profile = new_profile(clock, 1.0, builtins=builtins, tree=True)
    profile.runcall(schedule)
    found = rows(profile)
    assert found["worker"][1:5] == (2, 0, 22, 22)
    assert found["schedule"][1:5] == (1, 0, 400, 400)
    assert [pair for pair in edges(profile) if "leaf" in pair] == [("worker", "leaf")]
    roots = profile.recording().tree.children
    assert [node.total_time for node in roots if node.total_time] == [400, 22]


def test_parked_calls_end_as_of_their_last_switch(new_profile, clock, worker):
    with new_profile(clock, 1.0, tree=True) as profile:
        tasks = [greenlet.greenlet(worker) for _ in range(50)]
        for task in tasks:
            task.switch(1)
        clock.now += 500
        snapshot = profile.recording()
    for recording in snapshot, profile.recording():
        (function,) = (f for f in recording.functions if f.name.endswith("worker"))
        (node,) = (node for node in recording.tree.children if node.function is function)
        assert (function.calls, function.primitive_calls, function.total_time) == (50, 50, 50)
        assert (node.calls, node.total_time) == (50, 50)


def test_throwing_into_a_greenlet_and_clearing_while_one_is_parked(new_profile, worker):
    with new_profile() as profile:
        old, new = greenlet.greenlet(worker), greenlet.greenlet(worker)
        old.switch(1)
        profile.clear()
        new.switch(1)
        old.switch()
        old.throw()
        new.throw()
    assert (counts(profile)["worker"], counts(profile)["leaf"]) == (1, 1)


def test_the_programs_own_tracer_keeps_working_and_is_put_back(new_profile):
    seen = []

    def tracer(event, pair):
        seen.append(event)

    greenlet.settrace(tracer)
    try:
        new_profile().runcall(greenlet.greenlet(leaf).switch)
        assert (seen, greenlet.gettrace()) == (["switch", "switch"], tracer)
    finally:
        greenlet.settrace(None)


def test_greenlets_on_other_threads(new_profile, worker):
    def schedule():
        tasks = [greenlet.greenlet(worker) for _ in range(2)]
        for task in tasks * 3:
            task.switch(1)

    with new_profile(threads="all") as profile:
        in_threads(schedule, schedule)
    assert [entry[1:3] for entry in profile.getstats() if entry.code is worker.__code__] == [(4, 0)]


def test_greenlet_is_found_when_the_program_imports_it(hook):
    source = """
def task(): greenlet.getcurrent().parent.switch()
def main():
    global greenlet
    import greenlet
    one, two = greenlet.greenlet(task), greenlet.greenlet(task)
    one.switch(); two.switch(); one.switch(); two.switch()
profile = Profile(builtins=False)
profile.runcall(main)
(found,) = (f for f in profile.recording().functions if f.name == "task")
print((found.calls, found.primitive_calls, len(found.callers)))
"""
    assert run_isolated(SITE + source, hook) == "(2, 2, 0)"


def test_greenlet_is_not_imported_for_a_program_that_does_not(hook):
    assert (
        run_isolated(SITE + "Profile().runcall(leaf); print('greenlet' in sys.modules)", hook)
        == "False"
    )


def test_gevent(hook):
    pytest.importorskip("gevent")
    source = """
from gevent import monkey; monkey.patch_all()
import gevent, time
def request(): time.sleep(0.001); leaf(); time.sleep(0.001)
with Profile() as profile:
    gevent.joinall([gevent.spawn(request) for _ in range(20)])
named = {f.name: f for f in profile.recording().functions}
print(named["request"].primitive_calls, *(f.name for f in named["leaf"].callers))
"""
    assert run_isolated(SITE + source, hook) == "20 request"


def test_a_tracer_that_the_program_puts_back_is_not_chained_to_itself(new_profile):
    def tracer(event, pair):
        pass

    greenlet.settrace(tracer)
    try:
        for _ in range(3):
            with new_profile():
                ours = greenlet.settrace(None)
            greenlet.settrace(ours)
        new_profile().runcall(leaf)
        assert greenlet.gettrace() is tracer
    finally:
        greenlet.settrace(None)


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free threading")
@pytest.mark.parametrize("builtins", [True, False])
def test_without_the_gil_a_thread_is_traced_only_if_it_uses_greenlets(hook, builtins):
    source = f"""
import greenlet, threading
def bystander(): print(greenlet.gettrace() is not None)
def user(): greenlet.getcurrent(); bystander()
with Profile(threads="all", builtins={builtins}):
    for target in bystander, user:
        thread = threading.Thread(target=target); thread.start(); thread.join()
"""
    assert run_isolated(SITE + source, hook).split() == ["False", "True"]


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free threading")
@pytest.mark.parametrize("call", ["{}.switch({})", "(method := {}.switch)({})"])
def test_without_the_gil_only_a_greenlets_switch_counts_as_using_greenlets(hook, call):
    source = f"""
import greenlet, threading
class Fiber(greenlet.greenlet): pass
def tell(): print(greenlet.gettrace() is not None)
def bystander():
    with fastlsprof.scope("one") as region: {call.format("region", "'two'")}
    tell()
def user(): {call.format("Fiber(tell)", "")}
with Profile(threads="all"):
    for target in bystander, user:
        thread = threading.Thread(target=target); thread.start(); thread.join()
"""
    assert run_isolated(SITE + source, hook).split() == ["False", "True"]
