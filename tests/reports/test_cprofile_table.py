"""The command line's table is the one that pstats prints."""

import io
import pstats
import random
from types import SimpleNamespace

import pytest

from fastlsprof._output.cprofile_table import ORDERS, render

LABELS = [
    *(
        (file, line, name)
        for file in ("a/x.py", "b/x.py", "y.py")
        for line in (2, 10)
        for name in "fg"
    ),
    *(("~", 0, name) for name in ("<built-in method len>", "<>", "<", "plain", "")),
    ("~", 1, "<module>"),
    ("<frozen os>", 0, "caf\xe9"),
]


def made_up(seed):
    """Figures with many ties, some zeros, and some too wide for their column."""
    choice = random.Random(seed).choice
    stats = {}
    for label in random.Random(seed).sample(LABELS, 1 + seed % len(LABELS)):
        primitive, own = (
            choice([0, 1, 1, 7, 10**10]),
            choice([0.0, 0.00049, 0.0005, 0.1, 123456.789]),
        )
        calls = primitive + choice([0, 3]) * (seed % 2)
        stats[label] = primitive, calls, own, own + choice([0, 0.25]), {}
    return stats


@pytest.mark.parametrize("sort", ORDERS)
def test_it_equals_that_of_pstats(sort):
    for seed in range(2 * len(LABELS)):
        source = SimpleNamespace(create_stats=lambda: None, stats=made_up(seed))
        theirs = io.StringIO()
        pstats.Stats(source, stream=theirs).strip_dirs().sort_stats(sort).print_stats()
        assert render(made_up(seed), sort) == theirs.getvalue()


def test_no_calls():
    assert render({}, "time") == "No calls were recorded.\n"
