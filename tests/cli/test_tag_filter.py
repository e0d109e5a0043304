"""Recording.tagged() and report --tag."""

import pytest

from fastlsprof import Recording, load
from support.command_line import Folder, subcommand
from support.sampled_recordings import sampled
from support.tagged_recordings import shop, tagged_track


@pytest.fixture
def report(tmp_path):
    Recording(shop(tagged_track("main", "find", 16, query="a=1"))).save(tmp_path / "p")
    return lambda *options: Folder(tmp_path).profile("report", "p", *options)


def test_tagged_keeps_what_has_all_of_the_tags():
    recording = Recording(shop(tagged_track("main", "retry", 5, self="3")))
    ann = recording.tagged(tenant="ann")
    assert {f.name: f.self_samples for f in ann.functions} == {"serve": 0, "cart": 2, "pay": 8}
    assert "tagged tenant=ann is shown: 50.0% of the recorded time" in ann.report()
    assert recording.tagged(tenant="ann", route="/cart").total_time == 2
    assert ann.tagged(route="/cart").total_time == 2
    assert recording.threads[0].tagged(tenant="ann").total_time == 2
    assert recording.tagged(self=3).total_time == 5
    assert recording.tagged().total_time == 20
    assert recording.tagged(tenant="cy").functions == ()


@pytest.mark.parametrize(
    ("options", "time"),
    [
        ("--tag tenant=ann", 10),
        ("--tag tenant=ann --tag=route=/pay", 8),
        ("--tag tenant=ann --thread main --mine", 2),
        ("--tag query=a=1", 16),
    ],
)
def test_report(report, tmp_path, options, time):
    assert report(*options.split(), "-o", "part.prof")[0] == 0
    assert load(tmp_path / "part.prof").total_time == time


def test_a_tag_that_nothing_has_lists_the_others(report):
    assert report("--tag", "tenant=cy") == (
        1,
        "",
        "fastlsprof: nothing is tagged tenant=cy; the tags are:"
        " 'tenant=ann', 'tenant=bob', 'query=a=1', 'route=/pay', 'route=/cart'\n",
    )


def test_a_tag_needs_a_value(report):
    status, _, error = report("--tag", "tenant")
    assert status == 2 and "write KEY=VALUE, not 'tenant'" in error


def test_a_profile_without_tags_says_where_they_come_from(tmp_path):
    sampled().save(tmp_path / "p")
    with pytest.raises(SystemExit, match=r"no tags in this profile.*fastlsprof\.tag\(\)"):
        subcommand("report", [str(tmp_path / "p"), "--tag", "a=1"])
