"""Profile(gc=True): garbage collection as a row of its own."""

import gc

import pytest

import fastlsprof
from support import counts

ROW = "<garbage collection>"


class Cycle:
    def __init__(self, clock):
        self.clock, self.me = clock, self

    def __del__(self):
        self.clock.now += 5


@pytest.mark.parametrize("options", [{}, {"builtins": False}, {"only": __file__}], ids=str)
def test_a_collection_is_under_the_call_that_set_it_off(new_profile, clock, options):
    def allocate():
        Cycle(clock)
        gc.enable()
        kept = []
        while clock.now < 5:
            kept += [[]]
        gc.disable()

    gc.collect()
    profile = new_profile(clock, 1.0, gc=True, **options)
    profile.runcall(allocate)
    (row,) = (f for f in profile.recording().functions if f.name == ROW)
    assert row.total_time == 5
    assert [f.name.rpartition(".")[2] for f in row.callers] == ["allocate"]
    assert "Cycle.__del__" in [f.name for f in row.callees]


def test_every_collection_counts_and_no_callback_stays(new_profile):
    before, profile = list(gc.callbacks), new_profile(gc=True)
    with profile:
        for _ in range(3):
            gc.collect(0)
    assert counts(profile)[ROW] == 3
    assert gc.callbacks == before


def test_default_rows_stay_as_they_are():
    with fastlsprof.Profile() as profile:
        gc.collect(0)
    assert ROW not in counts(profile)
