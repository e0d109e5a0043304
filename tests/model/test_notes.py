"""A sum of profiles says each note once, with its numbers added up."""

import itertools
import time
import warnings
from pathlib import Path

import pytest

import fastlsprof
from fastlsprof import Recording, load
from fastlsprof._analysis.idle import without_idle
from fastlsprof._model.data import SAMPLED, Info
from fastlsprof._model.origins import Folder
from fastlsprof._model.symbols import Symbol
from support.layer_cases import event
from support.model import notes_of, recording_of
from support.sampled import needs_sampling
from support.sampled_recordings import MAIN, sampled, track_of
from support.tagged_recordings import shop, tagged_track

SAMPLES = Path(__file__).parents[1] / "formats" / "samples"


@pytest.fixture
def notes_of_sum(tmp_path):
    """Takes recordings, and the texts of files."""

    def notes_of_sum(*parts):
        paths = [tmp_path / str(number) for number in range(len(parts))]
        for part, path in zip(parts, paths, strict=True):
            path.write_text(part) if isinstance(part, str) else part.save(path)
        return notes_of(load(*paths))

    return notes_of_sum


def dropping_samples(capacity):
    def descend(depth):
        if depth:
            return descend(depth - 1)
        while not any("was full" in note for note in notes_of(sampler.recording())):
            time.sleep(0.001)

    with warnings.catch_warnings(action="ignore"):
        with fastlsprof.Sampler(capacity=capacity) as sampler:
            descend(capacity)
        return sampler.recording()


@needs_sampling
def test_dropped_samples(notes_of_sum):
    parts = [dropping_samples(capacity) for capacity in (8, 12, 8)]
    each = [note for part in parts for note in part._data.info.notes if "was full" in note.text]
    dropped, taken = sum(note.part for note in each), sum(note.whole for note in each)
    assert [note for note in notes_of_sum(*parts) if "was full" in note] == [
        f"The sampler was full, and {dropped:,.0f} of {taken:,.0f} samples were dropped."
        " Raise capacity or --capacity above 12."
    ]


def test_a_file_without_the_note_still_counts_in_the_whole(notes_of_sum):
    late = Recording(sampled()._data.noted("late", "{samples} were late.", part=7, whole=100))
    for parts in itertools.permutations([late, late, sampled()]):
        assert notes_of_sum(*parts) == ["14 of 300 samples were late."]


def test_files_of_version_2_add_up_too():
    assert notes_of(load(*[SAMPLES / "version-2-sampled.pstats"] * 3)) == [
        "The sampler was full, and 15 of 360 samples were dropped."
        " Raise capacity or --capacity above 8."
    ]


def test_shares_of_the_time(notes_of_sum):
    other = Recording(shop(tagged_track("pool", "pay", 10, tenant="ann")))
    assert notes_of_sum(*(each.tagged(tenant="ann") for each in (Recording(shop()), other))) == [
        "Only what is tagged tenant=ann is shown: 75.0% of the recorded time."
    ]


def test_idle_waits_with_and_without_threads_that_only_waited(notes_of_sum):
    def busy(*threads):
        tracks = [track_of(stacks, 1.0, f"thread {n}") for n, stacks in enumerate(threads)]
        info = Info(SAMPLED, interval=1.0, folders=(Folder("/std", 1),))
        return Recording(without_idle(recording_of(tracks, info)._data))

    waiting = {((Symbol("_worker", "/std/concurrent/futures/thread.py", 1, "_worker"), 2),): 3}
    working = {((MAIN, 2),): 3}
    assert notes_of(busy(working)) == ["Idle waits are left out: 0.0% of the recorded time."]
    assert notes_of_sum(busy(working), busy(waiting), busy(working, waiting)) == [
        "Idle waits are left out: 50.0% of the recorded time, with 2 threads that only waited."
    ]


def test_full_trees_give_the_largest_limit(notes_of_sum):
    def descend(depth):
        with fastlsprof.scope("level"):
            return depth and descend(depth - 1)

    def record(recorder):
        with recorder:
            descend(20)
        return recorder.recording()

    (note,) = notes_of_sum(*(record(fastlsprof.Profile(tree=True, max_nodes=n)) for n in (6, 4)))
    assert note.startswith("The call tree outgrew its 6 nodes")
    (note,) = notes_of_sum(*(record(fastlsprof.Scopes(max_nodes=n)) for n in (4, 6)))
    assert note.startswith("The scopes outgrew their 6 nodes")


def test_scopes_that_were_left_open(notes_of_sum):
    def left_open(*names):
        with fastlsprof.Scopes() as recorder:
            scopes = [fastlsprof.scope(name) for name in names]
            for scope in scopes:
                scope.__enter__()
        for scope in reversed(scopes):
            scope.__exit__(None, None, None)
        return recorder.recording()

    assert notes_of_sum(left_open("a", "{s}"), left_open("{s}", "{s}"), left_open(*"bcdef")) == [
        "Left open, and ended with the recording or with their thread:"
        " '{s}' (3 times), 'a', 'b', 'c', 'd' and 2 more."
    ]


def test_the_faults_of_traces(notes_of_sum):
    def trace(ends):
        return event(1, "E") * ends + event(2, "B|1|a") + event(3, "E")

    assert notes_of_sum(trace(1), trace(2)) == [
        "The trace starts in the middle of 3 scopes, left out for want of a start."
    ]


def test_the_functions_in_the_cycles_of_dumps_are_not_counted_twice(notes_of_sum):
    def cycle(size):
        rows = "".join(f"{n} 2 5\n" for n in range(size))
        return rows + "---\n" + "".join(f"{n}\n {(n + 1) % size} 1\n" for n in range(size))

    (note,) = (note for note in notes_of_sum(cycle(3), cycle(2), cycle(3)) if "cycle" in note)
    assert note.startswith("3 functions call each other")


@pytest.mark.parametrize("route", ["/page/{number}", "{share}{s}", "{{names}", "a {unless 0}"])
def test_the_users_own_text_is_never_taken_for_a_field(notes_of_sum, route):
    part = Recording(shop(tagged_track("pool", "pay", 5, route=route))).tagged(route=route)
    assert notes_of_sum(part, part) == [
        f"Only what is tagged route={route} is shown: 25.0% of the recorded time."
    ]
