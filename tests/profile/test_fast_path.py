"""Which path events take. A slower one records the same, so only this count shows the loss."""

import pytest

from support import HOOKS, run_isolated

ROUNDS = 5000
EVENTS = 6 * ROUNDS

# A fresh process, because the clock is chosen on import. A loop for each call, because two that
# alternate could keep taking each other's slot in the table.
PROGRAM = """
    import time
    from fastlsprof._core import slow_events

    def function():
        pass

    def work():
        for _ in range({rounds}):
            function()
        for _ in range({rounds}):
            len("")
        for _ in range({rounds}):
            "".isascii()

    with Profile({options}):
        work()
        before = slow_events()
        work()
        print(slow_events() - before)
"""


def slow_events(options, clock):
    program = PROGRAM.format(rounds=ROUNDS, options=options)
    return int(run_isolated(program, FASTLSPROF_CLOCK=clock))


@pytest.mark.parametrize("clock", ["", "monotonic"], ids=["default", "monotonic"])
@pytest.mark.parametrize(
    "options",
    ["", "builtins=False", "tree=True", "clock='cpu'", *(f"hook={hook!r}" for hook in HOOKS)],
)
def test_calls_seen_before_take_the_fast_path(options, clock):
    assert slow_events(options, clock) < 20  # the first of each loop may be slow


def test_with_an_external_timer_every_event_is_slow():
    assert slow_events("time.perf_counter", "") >= EVENTS
