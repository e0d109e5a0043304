"""External timers: units, reads, and failures."""

import fractions
import itertools
import math

import pytest

import fastlsprof
from support import LEN, Clock, branch, counts, leaf, rows


def time_of_one_call(new_profile, readings, timeunit=0.0):
    profile = new_profile(iter(readings).__next__, timeunit, builtins=False)
    profile.runcall(leaf)
    assert counts(profile) == {"leaf": 1}
    return rows(profile)["leaf"].totaltime


class Seconds:
    def __init__(self, value):
        self.value = value

    def __float__(self):
        return self.value


class Ticks:
    def __init__(self, value):
        self.value = value

    def __index__(self):
        return self.value


@pytest.mark.parametrize(
    ("readings", "timeunit", "seconds"),
    [
        ([1, 4], 0.0, 3),
        ([1, 4], None, 3),
        ([0.25, 1.0], 0.0, 0.75),
        ([0.0, 2.0**-32], 0.0, 2.0**-32),
        ([-5, -2], 0.0, 3),
        ([4, 1], 0.0, -3),
        ([1e10, 1e10 + 0.5], 0.0, 0.5),
        ([2**31 - 1, 2**31 + 1], 0.0, 2),
        ([10**18 + 1, 10**18 + 4], 0.0, 3),
        ([0, 2**31 - 1], 0.0, 2**31 - 1),
        ([fractions.Fraction(1, 4), fractions.Fraction(1)], 0.0, 0.75),
        ([Seconds(0.5), Seconds(2.0)], 0.0, 1.5),
        ([1, 4], 0.5, 1.5),
        ([4, 1], 0.5, -1.5),
        ([2**62, 2**62 + 3], 2, 6),
        ([Ticks(1), Ticks(4)], 0.5, 1.5),
    ],
)
def test_readings_become_seconds(new_profile, readings, timeunit, seconds):
    assert time_of_one_call(new_profile, readings, timeunit) == seconds


def test_the_precision_of_float_seconds():
    assert fastlsprof.DOUBLE_TIMER_PRECISION == 2**32


@pytest.mark.parametrize("timeunit", [-1.0, math.nan, math.inf])
def test_a_senseless_unit_is_refused_at_construction(clock, timeunit):
    with pytest.raises(ValueError, match="timeunit"):
        fastlsprof.Profile(clock, timeunit)


@pytest.mark.parametrize(
    ("reading", "timeunit", "error"),
    [
        ("junk", 0.0, TypeError),
        (None, 0.0, TypeError),
        (math.nan, 0.0, ValueError),
        (math.inf, 0.0, OverflowError),
        (5 + 2**31, 0.0, OverflowError),
        (5.0 + 2**31, 0.0, OverflowError),
        (10**400, 0.0, OverflowError),
        (6.0, 1.0, TypeError),
        (2**63, 1.0, OverflowError),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_reading_is_reported_and_takes_no_time(
    new_profile, unraisable, reading, timeunit, error
):
    assert time_of_one_call(new_profile, [5, reading], timeunit) == 0
    assert [report.exc_type for report in unraisable] == [error]


@pytest.mark.parametrize("timeunit", [0.0, 1.0])
def test_a_failed_first_reading_takes_no_time(new_profile, unraisable, timeunit):
    assert time_of_one_call(new_profile, [None, 1000], timeunit) == 0
    assert len(unraisable) == 1


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_raising_timer_is_reported_at_every_read(new_profile, unraisable, error):
    def broken_timer():
        raise error

    profile = new_profile(broken_timer, builtins=False)
    profile.runcall(branch)
    assert counts(profile) == {"branch": 1, "leaf": 1}
    assert [report.exc_type for report in unraisable] == [error] * 4
    assert unraisable[0].object is broken_timer or "broken_timer" in unraisable[0].err_msg


def test_a_timer_need_not_be_callable_until_it_is_read(new_profile, unraisable):
    profile = new_profile(42, builtins=False)
    profile.runcall(leaf)
    assert [report.exc_type for report in unraisable] == [TypeError] * 2


def test_a_failing_timer_leaves_the_programs_exception_alone(new_profile, unraisable):
    error = KeyError()

    def fail():
        raise error

    with pytest.raises(KeyError) as caught:
        new_profile(iter(()).__next__).runcall(fail)
    assert caught.value is error
    assert error.__context__ is None
    assert unraisable


def test_the_timer_is_read_on_entry_and_exit_only(new_profile, clock):
    def work():
        reads = [clock.reads]
        profile.getstats()
        reads += [clock.reads]
        leaf()
        reads += [clock.reads]
        profile.disable()
        return [*reads, clock.reads]

    profile = new_profile(clock, builtins=False)
    assert profile.runcall(lambda: work()) == [2, 2, 4, 6]
    assert rows(profile).keys() == {"<lambda>", "work", "leaf"}
    profile.clear()
    assert clock.reads == 6


def test_a_timer_may_read_the_profile(new_profile):
    profile = new_profile(lambda: len(profile.getstats()))
    profile.runcall(branch)
    assert counts(profile) == {"branch": 1, "leaf": 1, LEN: 1}


@pytest.mark.parametrize("method", ["clear", "disable"])
@pytest.mark.parametrize("at_read", range(8))
def test_a_timer_may_not_clear_or_disable(new_profile, unraisable, method, at_read):
    reads = itertools.count()

    def timer():
        if next(reads) == at_read:
            getattr(profile, method)()
        return 0

    profile = new_profile(timer)
    profile.runcall(branch)
    assert counts(profile) == {"branch": 1, "leaf": 1, LEN: 1}
    (report,) = unraisable
    assert report.exc_type is RuntimeError
    assert method in str(report.exc_value)


def test_init_with_another_timer_keeps_the_seconds(new_profile, hook):
    profile = new_profile(Clock(step=3), 0.5)
    profile.runcall(leaf)
    profile.__init__(Clock(step=2), hook=hook)
    assert rows(profile)["leaf"].totaltime == 1.5
    profile.runcall(leaf)
    assert rows(profile)["leaf"][1:5] == (2, 0, 3.5, 3.5)


def test_init_with_another_timer_ends_open_calls_at_the_last_reading(new_profile, hook):
    def work():
        profile.__init__(Clock(step=2), builtins=False, hook=hook)
        leaf()

    profile = new_profile(Clock(step=1000), builtins=False)
    profile.runcall(work)
    assert counts(profile) == {"work": 1, "__init__": 1, "leaf": 1}
    assert rows(profile)["work"].totaltime == 2000  # up to the return of Clock.__init__
    assert rows(profile)["leaf"].totaltime == 2
