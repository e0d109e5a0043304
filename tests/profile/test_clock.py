"""The default clock, against time.perf_counter.

Each call is bracketed by readings taken inside and outside it. Load widens the bracket, so it
cannot make a right clock fail.
"""

import time

import pytest

from support import rows, run_isolated

BRACKET = """
    from time import perf_counter

    def spin(seconds):
        start = perf_counter()
        while (inside := perf_counter() - start) < seconds:
            pass
        return inside

    profile = Profile(builtins=False)
    profile.enable()
    start = perf_counter()
    inside = spin({seconds})
    outside = perf_counter() - start
    profile.disable()
    (entry,) = profile.getstats()
    print(inside, entry.totaltime, outside)
"""


@pytest.mark.parametrize(
    ("source", "seconds", "tolerance"),
    [("", 1.0, 0.001), ("", 20e-6, 0.05), ("monotonic", 0.05, 0.001), ("monotonic", 20e-6, 0.05)],
)
def test_a_fresh_process_agrees_with_perf_counter(source, seconds, tolerance):
    printed = run_isolated(BRACKET.format(seconds=seconds), FASTLSPROF_CLOCK=source)
    inside, measured, outside = map(float, printed.split())
    assert inside * (1 - tolerance) <= measured <= outside * (1 + tolerance)


@pytest.mark.parametrize("options", [{}, {"timer": None}, {"timeunit": 1000.0}], ids=str)
def test_without_a_timer_sleep_counts_in_seconds(new_profile, unraisable, options):
    profile = new_profile(**options)
    start = time.perf_counter()
    profile.runcall(time.sleep, 0.005)
    outside = time.perf_counter() - start
    assert 0.0049 <= rows(profile)["<built-in method time.sleep>"].totaltime <= outside * 1.01
    assert unraisable == []


def test_a_stopped_profile_reads_the_same_later(new_profile):
    profile = new_profile()
    profile.runcall(time.sleep, 0.001)
    first = profile.getstats()
    time.sleep(0.005)
    assert profile.getstats() == first
