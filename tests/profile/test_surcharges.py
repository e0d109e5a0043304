"""What compensate=True takes out beyond the price of each call in a small loop."""

import dis
import sys

import pytest

import fastlsprof
from fastlsprof._model.tables import ROOT, TreeTable
from fastlsprof._readout.compensation import calibration, loops
from fastlsprof._readout.compensation.surcharges import NEAR, sites_of, widths
from support import Clock
from support.filtered import APP, by_name, lines_of, load

from_312 = pytest.mark.skipif(sys.version_info < (3, 12), reason="3.11 has a slowdown instead")
PADDING = "clock.now" + ".real" * 16


def taken(monkeypatch, source, costs, figures=by_name, **options):
    """What compensation takes out of each self time."""
    known = calibration.Costs(calibration.UNKNOWN.calls | costs)
    monkeypatch.setattr(calibration, "costs", lambda *_: known)
    found = []
    for compensate in False, True:
        names = load(source)
        profile = fastlsprof.Profile(names["clock"], 1.0, compensate=compensate, **options)
        profile.runcall(names["main"])
        found.append(figures(profile.recording()))
    raw, net = found
    return {name: raw[name][1] - net[name][1] for name in raw if raw[name][1] != net[name][1]}


def tree_of(*nodes):
    """Each node is its parent, function and calls."""
    return TreeTable.from_rows(["calls"], [(-1, ROOT, 0), *nodes])


@from_312
def test_classes_super_and_constructors_are_paid_for(monkeypatch):
    source = """
        class Base:
            def __init__(self): clock.now += 1000
        class Heir(Base):
            def __init__(self): clock.now += 1000; super().__init__()
        def convert(value):
            clock.now += 1000
            return str(type(value)), isinstance(value, int)
        def main():
            Heir(), convert(1), convert(2)
    """
    costs = {"class": (0, 3), "super": (0, 50), "constructor": (700, 0)}
    assert taken(monkeypatch, source, costs) == {"Heir.__init__": 750, "convert": 2 * 2 * 3}


@from_312
def test_events_far_into_a_function_cost_more(monkeypatch):
    source = f"""
        def near(): clock.now += 100
        def far(): clock.now += 100; {PADDING}; near(); near()
        def main(): clock.now += 100; far(); near()
    """
    assert taken(monkeypatch, source, {"far": (0, 1)}) == {"far": 3}  # two calls and a return


def test_lines_far_into_a_file_cost_more(monkeypatch):
    source = "def main():\n clock.now += 9" + "\n" * (NEAR - 1) + " clock.now += 9"
    found = taken(monkeypatch, source, {"far": (0, 1)}, lines_of, only=APP, lines=True)
    assert found == {("main", NEAR + 1): 1}


@from_312
@pytest.mark.parametrize(
    ("body", "classes"),
    [
        ("if x: int(x)\n str(x)", 1.5),
        ("if x: return\n if x.y: return\n list(x)", 0.25),
        ("for _ in x: int(x)\n str(x)", 2),
        ("try: x()\n except KeyError: int(x)", 0),
        ("raise ValueError(x)", 0),
        ("yield int(x)", 0),
        (f"if x: {'; '.join([PADDING] * 3)}\n int(x)", 1),
    ],
)
def test_a_site_counts_by_its_chance_of_being_reached(body, classes):
    assert sites_of(load(f"def f(x):\n {body}")["f"].__code__).classes == classes


def test_only_calls_that_seldom_recur_are_wide():
    many = [(1, function, 100) for function in range(1, loops.WIDTH + 1)]
    found = widths(tree_of((0, 0, 1), *many, (2, 999, 100_000)))
    assert found[2:] == [1] * loops.WIDTH + [0]
    assert widths(tree_of((0, 0, 1), (1, 1, 1000), (2, 2, 1000)))[2:] == pytest.approx(
        [0, 0], abs=0.01
    )
    assert widths(tree_of(*((depth, 0, 2**depth) for depth in range(12))))[2:] == [0] * 11


@from_312
def test_the_wide_price_is_paid_by_a_wide_program(monkeypatch):
    names = [f"f{number}" for number in range(loops.WIDTH)]
    source = "".join(f"def {name}(): clock.now += 9\n" for name in names)
    source += f"def main():\n for f in {', '.join(names)}: f()"
    assert taken(monkeypatch, source, {"wide": (0, 2)}) == dict.fromkeys(names, 1)


@from_312
def test_only_one_of_the_calibrations_loops_is_far():
    functions = [loop.run for loop in loops.LOOPS.values()] + [loops._split, *loops._STEPS]
    far = {f.__name__ for f in functions if any(sites_of(f.__code__)[2:])}
    assert far == {"_far"}
    assert sites_of(loops._far.__code__).far_calls == 1
    assert max(line or 0 for f in functions for _, line in dis.findlinestarts(f.__code__)) <= NEAR


@pytest.mark.parametrize("lines", [False, True])
def test_the_calibration_counts_the_events_of_its_loops_rightly(monkeypatch, lines):
    """A surcharge is a remainder, which is 0 for a timer whose readings are all the cost."""
    measured, measure = [], calibration.costs
    monkeypatch.setattr(
        calibration, "costs", lambda *a: measured.append(measure(*a)) or measured[0]
    )
    fastlsprof.Profile(Clock(step=1), 1.0, lines=lines, compensate=True).runcall(int)
    [costs] = measured
    assert [costs.calls[kind] for kind in ("class", "super", "far", "wide")] == [(0, 0)] * 4
    assert (costs.calls["constructor"], costs.line) == ((1, 1), lines)
