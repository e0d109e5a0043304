"""The shapes of getstats() and .stats."""

import pstats
import sys

import pytest

import fastlsprof
from support import DISABLE, LEN, branch, counts, leaf, rows, stats_by_name

FIELDS = ("code", "callcount", "reccallcount", "totaltime", "inlinetime")


def test_entries_are_read_only_named_tuples(new_profile):
    profile = new_profile()
    profile.runcall(branch)
    entry = rows(profile)["branch"]
    for record, kind, fields in [
        (entry, fastlsprof.profiler_entry, (*FIELDS, "calls")),
        (entry.calls[0], fastlsprof.profiler_subentry, FIELDS),
    ]:
        assert type(record) is kind
        assert record._fields == fields
        assert record == tuple(getattr(record, field) for field in fields)
        assert record._asdict() == dict(zip(fields, record, strict=True))
        assert [type(value) for value in record[1:5]] == [int, int, float, float]
        with pytest.raises(AttributeError):
            record.callcount = 0


def test_an_edge_holds_the_very_code_of_its_callee(new_profile):
    profile = new_profile()
    profile.runcall(branch)
    found = rows(profile)
    assert found["leaf"].code is leaf.__code__
    assert found["leaf"].calls is None
    assert type(found["branch"].calls) is list
    callees = {id(callee.code) for callee in found["branch"].calls}
    assert callees == {id(found["leaf"].code), id(found[LEN].code)}


def test_closures_share_a_row(new_profile):
    def constant(value):
        return lambda: value

    profile = new_profile()
    for value in range(3):
        profile.runcall(constant(value))
    assert rows(profile)["<lambda>"].callcount == 3


def test_label():
    code = leaf.__code__
    assert fastlsprof.label(code) == (code.co_filename, code.co_firstlineno, "leaf")
    assert fastlsprof.label(LEN) == ("~", 0, LEN)


def test_recursion_in_rows_and_edges(new_profile, clock):
    def top():
        descend(4)
        descend(2)

    def descend(depth):
        clock.now += 1
        if depth:
            descend(depth - 1)

    profile = new_profile(clock, builtins=False)
    profile.runcall(top)
    # A row starts with (primitive, total); an edge starts with (total, primitive).
    assert stats_by_name(profile) == {
        "top": (1, 1, 0, 8, {}),
        "descend": (2, 8, 8, 8, {"top": (2, 2, 2, 8), "descend": (6, 2, 6, 6)}),
    }


def test_builtins_recurse_too(new_profile):
    def nest(depth):
        return max([depth - 1], key=nest) if depth else 0

    profile = new_profile()
    profile.runcall(nest, 3)
    assert rows(profile)["<built-in method builtins.max>"][1:3] == (3, 2)


def test_rows_with_one_label_are_merged_in_stats(new_profile, clock):
    def tick():
        clock.now += 1

    source = "def twin(): tick()"
    twins = []
    for _ in range(2):
        namespace = {"tick": tick}
        exec(source, namespace)
        twins.append(namespace["twin"])

    def one():
        for twin in twins:
            twin()

    def other():
        twins[0]()
        twins[0]()

    profile = new_profile(clock)
    profile.runcall(one)
    profile.runcall(other)
    assert len(profile.getstats()) == 6
    stats = stats_by_name(profile)
    assert stats["twin"] == (4, 4, 0, 4, {"one": (2, 2, 0, 2), "other": (2, 2, 0, 2)})
    assert stats["tick"] == (4, 4, 4, 4, {"twin": (4, 4, 4, 4)})


def test_a_live_snapshot_copes_with_a_callee_that_has_no_row_yet(new_profile):
    def outer(inner):
        inner()

    profile = new_profile()
    profile.runcall(outer, leaf)
    profile.runcall(outer, profile.snapshot_stats)
    assert profile.stats[fastlsprof.label(outer.__code__)][:2] == (1, 1)


def test_pstats_reads_a_profiler_repeatedly(new_profile):
    profile = new_profile()
    profile.runcall(branch)
    first = pstats.Stats(profile).stats
    assert profile.stats == {}
    assert pstats.Stats(profile).stats == first
    assert {key[2] for key in first} == {"branch", "leaf", LEN, DISABLE}


def test_pstats_treats_an_empty_profiler_as_it_treats_cprofiles():
    if sys.version_info >= (3, 15):
        assert pstats.Stats(fastlsprof.Profile()).stats == {}
    else:
        with pytest.raises(TypeError):
            pstats.Stats(fastlsprof.Profile())


def test_thousands_of_functions_keep_their_own_counts(new_profile):
    expected = {f"f{n}": n % 3 + 1 for n in range(3000)}
    functions = [type(leaf)(leaf.__code__.replace(co_name=name), {}) for name in expected]

    def caller():
        for function in functions:
            for _ in range(expected[function.__name__]):
                function()

    profile = new_profile()
    profile.runcall(caller)
    assert counts(profile) == {"caller": 1, **expected}
    assert {edge.code.co_name: edge.callcount for edge in rows(profile)["caller"].calls} == expected
