"""Whatever a recorder, a reader or a sum gives can be saved, and then loads whole."""

import ast
import itertools
import marshal
import pstats
import random
import threading
import time
import warnings

import pytest

import fastlsprof
from fastlsprof import load
from support.layer_cases import event
from support.sampled import needs_sampling

NAMES = ["", " ", "a", "a (2)", "~", "<scope>", "\n", "\xff", "\U0001f600", "x" * 5000]
ODD_NAMES = [*NAMES, "\0", "\udcff", "\ud83d\ude00"]  # a scope takes none of these


def program(rng, wait=0.0):
    """Nested calls and scopes, on threads, with odd names and lines."""

    def step(depth):
        layer, phase, name = rng.choices(NAMES[1:], k=3)
        with fastlsprof.scope(name, layer=layer, phase=phase, subtract=rng.random() < 0.3):
            time.sleep(wait)
            for _ in range(rng.randint(1, 2) if depth else 0):
                rng.choice(functions)(depth - 1)

    def function():
        tree = ast.parse("lambda depth: step(depth)", mode="eval")
        call = tree.body.body
        call.lineno = call.end_lineno = rng.choice([-7, 0, 1, 2**20])
        made = eval(compile(tree, "", "eval"), {"step": step})
        name, file = rng.choices(ODD_NAMES, k=2)
        made.__code__ = made.__code__.replace(co_name=name, co_qualname=name, co_filename=file)
        return made

    functions = [function() for _ in range(5)]
    for name in rng.choices(ODD_NAMES, k=3):
        thread = threading.Thread(target=step, args=[3], name=name)
        thread.start()
        thread.join()
    step(3)


def exact(rng, path):
    options = {name: rng.random() < 0.5 for name in ("tree", "awaits", "builtins", "timeline")}
    if rng.random() < 0.2:
        options["compensate"] = True
    elif rng.random() < 0.5:
        timer = itertools.count(0, rng.choice([-3, 0, 10**9])).__next__
        options |= {"timer": timer, "timeunit": rng.choice([1e-300, 1.0, 1e30])}
    with fastlsprof.Profile(threads="all", max_nodes=rng.choice([4, 999]), **options) as profile:
        program(rng)
        unfinished = profile.recording()
    return rng.choice([unfinished, profile.recording()])


def scopes(rng, path):
    with fastlsprof.Scopes(max_nodes=rng.choice([4, 999])) as recorder:
        program(rng)
    return recorder.recording()


def sampled(rng, path):
    with fastlsprof.Sampler(rng.choice([1e-4, 3e-4, 3600])) as sampler:
        program(rng, wait=1e-4)
    with warnings.catch_warnings(action="ignore"):  # about dropped samples
        return sampler.recording()


def foreign_pstats(rng, path, extra=()):
    labels = [(name, rng.choice([-(2**62), 0, 7]), name) for name in rng.choices(ODD_NAMES, k=4)]
    count, seconds = rng.choice([1, 2**50]), rng.choice([1e-9 * 2**50, 1e60])
    callers = [{label: rng.choice([count, (1, 1, -1.0, 0.0)])} for label in labels]
    table = {label: (count, count, seconds, seconds, rng.choice(callers)) for label in labels[1:]}
    path.write_bytes(marshal.dumps(table | dict(extra)))
    return load(path)


def foreign_samples(rng, path):
    return foreign_pstats(rng, path, {("__sampled__",): True})


def trace(rng, path):
    marks = ["E", "B|1|", "B|1|a", "B|1|[SW][NN_LR_PP]b", "B|1|[SUB][NN_LA_PC]", "C|1|n|1"]
    times = rng.choices([0, 1, 2, 9 * 10**9], k=30)
    path.write_text("".join(event(at, rng.choice(marks), rng.randrange(3)) for at in times))
    return load(path)


def dump(rng, path):
    sizes = [0, 1, 2**50]
    lines = [f"{n} {rng.choice(sizes)} {rng.choice([*sizes, 10**20 - 1])}" for n in range(4)]
    lines += ["---", *(f"{n}\n {rng.randrange(5)} {rng.choice(sizes)}" for n in range(5))]
    path.write_text("\n".join(lines))
    return load(path, tick_rate=rng.choice([1e-6, 1e18]))


def saved_whole(recording, path):
    recording.save(path)
    loaded = load(path)._data
    assert loaded.info == recording._data.info
    assert (loaded.tracks, loaded.timeline) == (recording._data.tracks, recording._data.timeline)
    return path


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    "sources",
    [
        pytest.param([exact, scopes, foreign_pstats, trace, dump], id="exact"),
        pytest.param([sampled, sampled, foreign_samples], id="sampled", marks=needs_sampling),
    ],
)
def test_recordings_their_parts_and_their_sums(tmp_path, sources, seed):
    rng, paths = random.Random(seed), (tmp_path / str(n) for n in itertools.count())
    files = []
    for source in sources:
        recording = source(rng, next(paths))
        files.append(saved_whole(recording, next(paths)))
        for thread in recording.threads[:2]:
            files.append(saved_whole(thread, next(paths)))
        if recording.lines:
            files.append(saved_whole(recording.lines, next(paths)))
    for _ in range(5):
        files.append(saved_whole(load(*rng.choices(files, k=2)), next(paths)))


@pytest.mark.parametrize("how", ["dump_stats", "save"])
def test_saving_says_at_once_that_times_are_out_of_range(tmp_path, how):
    profile = fastlsprof.Profile(itertools.count().__next__, 1e200)
    profile.runcall(abs, 1)
    save = profile.dump_stats if how == "dump_stats" else profile.recording().save
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning, match="of range"):
        save(tmp_path / "out")
    assert pstats.Stats(str(tmp_path / "out")).total_tt >= 1e200


def test_a_sum_that_could_not_be_loaded_again_is_refused(tmp_path):
    (tmp_path / "in").write_bytes(marshal.dumps({("a.py", 1, "f"): (1, 1, 6e99, 6e99, {})}))
    saved_whole(load(tmp_path / "in"), tmp_path / "out")
    with pytest.raises(ValueError, match="the sum of these files: a time is out of range"):
        load(tmp_path / "in", tmp_path / "out")
