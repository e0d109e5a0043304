"""--sample: its options, and a profile with none of the launcher in it."""

import os
import pstats
import sys

import pytest

import fastlsprof
from fastlsprof import _cli
from fastlsprof._model.symbols import Symbol
from fastlsprof._model.trees import track_from_samples
from fastlsprof._readout.samples import without_our_frames
from fastlsprof._recorders.sampler import LARGEST_CAPACITY
from fastlsprof._run import target
from support.command_line import Folder
from support.emulation import needs_true_memory
from support.sampled import needs_sampling, new_sampler, one
from support.sampled_recordings import LEAF, MAIN, track_of
from support.systems import marked, needs_fork, needs_linux

pytestmark = needs_sampling

NAP = "import rounds; rounds.stop_timers()\ndef nap():\n    rounds.sample_now()\n"
OURS = os.path.dirname(fastlsprof.__file__)


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path).with_rounds()
    folder.write(NAP + "nap()\n")
    return folder


def symbol_of(function):
    code = function.__code__
    return Symbol(code.co_qualname, code.co_filename, code.co_firstlineno, code.co_name)


def of_the_program(stacks):
    track = track_of(stacks)
    symbols = dict(enumerate(track.functions.symbol))
    (lines,) = without_our_frames([track.lines], symbols, ())
    return track_from_samples(track.id, symbols, lines, 0.5)


def test_our_frames_are_taken_out():
    runpy = Symbol("_run_code", "<frozen runpy>", 1, "_run_code")
    run = symbol_of(target.launch)
    stop = symbol_of(fastlsprof.Sampler.disable)
    launcher = (Symbol("<module>", "bin/fastlsprof", 1, "<module>"), 8), (run, 2)
    ours = {launcher: 1, (*launcher, (stop, 2), (LEAF, 21)): 2}
    theirs = {
        (*launcher, (MAIN, 3), (LEAF, 21)): 4,
        (*launcher, (runpy, 2), (MAIN, 3)): 8,
        (*launcher, (MAIN, 3), (stop, 2)): 16,
    }
    expected = track_of({((MAIN, 3), (LEAF, 21)): 4, ((MAIN, 3),): 8}, interval=0.5)
    assert of_the_program(ours | theirs) == expected
    assert of_the_program(ours) is None


@pytest.mark.parametrize("command", [["app.py"], ["-m", "app"]])
def test_the_program_is_the_root(folder, command):
    assert folder.profile("--sample", "-o", "out.prof", *command) == (0, "", "")
    recording = fastlsprof.load(folder.path / "out.prof")
    (root,) = (n for n in recording.tree.children if n.function.name == "<module>")
    assert root.function.file.endswith("app.py")
    assert [(node.function.name, node.calls) for node in root.children] == [("nap", 1)]
    assert not [f for f in recording.functions if f.file.startswith(OURS)]
    assert "nap  app.py:3" in folder.profile("report", "--lines", "-n0", "out.prof")[1]


def test_our_functions_that_the_program_calls_keep_their_callees(folder):
    folder.write(f"""{NAP}
import fastlsprof
@fastlsprof.scope("naps")
def naps():
    yield nap()
list(naps())
fastlsprof.Profile().runcall(nap)
""")
    assert folder.profile("--sample", "-o", "out.prof", "app.py") == (0, "", "")
    callers = {key[2]: {caller[2] for caller in row[4]} for key, row in folder.stats().items()}
    assert (callers["nap"], callers["naps"]) == ({"naps", "runcall"}, {"scoped"})
    assert folder.calls()["nap"] == 2


def test_a_printed_report(folder):
    _, output, errors = folder.profile(
        "--sample", "--interval=0.002", "--tree", "--lines", "app.py"
    )
    assert errors == ""
    assert "one sample every 2 ms of wall time" in output
    assert "└ nap  app.py:3" in output


@pytest.mark.parametrize("name", ["out.html", "out.folded", "out.pb.gz", "out.speedscope.json"])
def test_an_empty_file_comes_with_advice(folder, name):
    folder.write("pass")
    options = "--sample", "--interval=3600", "--clock=cpu", "--threads=current"
    warning = "no samples were recorded. Run longer, or shorten the interval."
    assert folder.profile(*options, "-o", name, "app.py") == (
        0,
        "",
        f"fastlsprof: warning: {warning}\n",
    )
    assert (folder.path / name).exists()


def test_dropped_samples_are_one_line_even_if_warnings_are_errors(folder):
    command = "-Werror", "-m", "fastlsprof", "--sample", "--capacity=2", "app.py"
    status, _, errors = folder.python(*command)
    assert (status, errors.count("\n")) == (0, 1)
    assert errors.startswith("fastlsprof: warning: The sampler was full")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--sample --awaits", "--awaits cannot go with --sample"),
        ("--sample --interval 0", "interval must be from"),
        ("--sample --capacity 0", "capacity must be from"),
    ],
)
def test_conflicts_are_refused_before_the_run(folder, options, message):
    folder.write("print('ran')")
    status, output, errors = folder.profile(*options.split(), "app.py")
    assert (status, output) == (2, "")
    assert message in errors


@pytest.mark.parametrize("method", ["spawn", *marked(needs_fork, "fork", "forkserver")])
def test_subprocesses(folder, method):
    folder.write(f"""{NAP}
if __name__ == "__main__":
    import multiprocessing
    nap()
    with multiprocessing.get_context({method!r}).Pool(1) as pool:  # terminates its worker
        pool.apply(rounds.stop_timers)
        pool.apply(nap)
""")
    assert folder.profile("--sample", "--subprocesses", "-o", "out.prof", "app.py") == (0, "", "")
    recording = fastlsprof.load(folder.path / "out.prof")
    assert not [note for note in recording._data.info.notes if "missing" in note.text]
    naps = {t.name: f for t in recording.threads for f in t.functions if f.name == "nap"}
    assert [nap.calls for nap in naps.values()] == [1, 1]  # none inherits its parent's
    assert ["PoolWorker" in name for name in naps] == [False, True]
    launchers = os.path.dirname(_cli.__file__), os.path.dirname(target.__file__)
    assert not [f for f in recording.functions if f.file.startswith(launchers)]


def test_pstats_and_print_stats_take_a_sampler(capsys):
    fastlsprof.Sampler().print_stats()
    assert "Run longer" in capsys.readouterr().out
    with new_sampler(threads="current") as sampler:
        one(sampler)
    assert __file__ in {file for file, _, _ in pstats.Stats(sampler).stats}


@pytest.mark.skipif(sys.platform == "linux", reason="Linux has these")
@pytest.mark.parametrize("command", ["attach 12", "dump 12", "--sample --native app.py"])
def test_what_only_linux_has_says_so(folder, command):
    status, output, errors = folder.profile(*command.split())
    assert (status != 0, output, "Traceback" in errors) == (True, "", False)
    assert "Linux" in errors.splitlines()[-1]


@needs_linux
@needs_true_memory
@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer needs all addresses")
def test_a_capacity_too_large_for_memory_is_a_mistake_in_the_options(folder):
    source = (
        "import resource, fastlsprof; resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31));"
        f"fastlsprof.main(['--capacity={LARGEST_CAPACITY}', '-c', 'print(1)'])"
    )
    status, output, errors = folder.python("-c", source)
    assert (status, output) == (2, "")
    assert errors.endswith(f"not enough memory for a capacity of {LARGEST_CAPACITY} frames\n")
