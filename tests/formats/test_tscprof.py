"""tscprof dumps, and the text that all readers of lines share."""

import io
import random
import shutil
import subprocess

import pytest

from fastlsprof import Profile, load
from fastlsprof._output.native.checks import BadFile
from fastlsprof._output.readers import text
from support.command_line import Folder
from support.emulation import EMULATOR
from support.model import render_diff
from support.systems import needs_linux

DUMP = """\
a0 1 100
b0 4 400
c0 10 1000
d0 0 0
---
a0
 b0 4
 c0 2
 d0 0
b0
 c0 8
"""

PROGRAM = r"""
#include <stdio.h>
static void hidden(void) {}
void work(void) { hidden(); }
int main(void) {
    size_t m = (size_t)main, w = (size_t)work, h = (size_t)hidden;
    printf("%zx 1 10\n%zx 2 20\n%zx 2 40\n10 1 5\n---\n", m, w, h);
    printf("%zx\n %zx 2\n%zx\n %zx 2\n", m, w, w, h);
}
"""


@pytest.fixture
def dump(tmp_path):
    def write(content=DUMP):
        path = tmp_path / "dump.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def values_of(recording):
    return {f.name: (f.calls, f.self_time, f.total_time) for f in recording.functions}


def edges(recording):
    return {
        (f.name, callee.name): (edge.calls, edge.self_time, edge.total_time)
        for f in recording.functions
        for callee, edge in f.callees.items()
    }


def test_time_is_shared_among_callers_by_their_calls(dump):
    recording = load(dump())
    assert values_of(recording) == {
        "0xa0": (1, 100, 1500),
        "0xb0": (4, 400, 1200),
        "0xc0": (10, 1000, 1000),
        "0xd0": (0, 0, 0),
    }
    assert edges(recording) == {
        ("0xa0", "0xb0"): (4, 400, 1200),
        ("0xa0", "0xc0"): (2, 200, 200),
        ("0xa0", "0xd0"): (0, 0, 0),
        ("0xb0", "0xc0"): (8, 800, 800),
    }


def test_recursion_and_cycles_count_their_time_once(dump):
    recording = load(
        dump("a 1 1\nb 4 40\nc 3 30\nd 8 8\n-\na\n b 1\nb\n c 3\nc\n b 3\n d 2\nd\n d 6")
    )
    assert values_of(recording) == {
        "0xa": (1, 1, 79),
        "0xb": (4, 40, 78),
        "0xc": (3, 30, 38),
        "0xd": (8, 8, 8),
    }
    assert edges(recording)["0xa", "0xb"] == (1, 10, 78)
    assert recording.functions[3].primitive_calls == 2
    assert "2 functions call each other in cycles" in recording.report()


@pytest.mark.parametrize("seed", range(30))
def test_the_only_root_gets_all_the_time_and_nothing_gets_more(dump, seed):
    rng = random.Random(seed)
    pairs = [(rng.randrange(n), n) for n in range(1, 9)]
    pairs += [(rng.randrange(9), rng.randrange(1, 9)) for _ in range(rng.randrange(12))]
    lines = [f"{n} {int(not n)} {rng.randrange(1000)}" for n in range(9)]
    lines += ["-", *(f"{caller}\n {callee} {rng.randrange(1, 50)}" for caller, callee in pairs)]
    recording = load(dump("\n".join(lines)))
    assert recording.functions[0].total_time == pytest.approx(recording.total_time)
    for function in recording.functions:
        assert function.self_time <= function.total_time <= recording.total_time + 1e-6
        for edge in function.callers.values():
            assert edge.self_time - 1e-6 <= edge.total_time <= function.total_time + 1e-6


def test_a_ring_far_longer_than_the_stack(dump):
    size = 5000
    functions = "".join(f"{n:x} {1 + (not n)} 1\n" for n in range(size))
    calls = "".join(f"{n:x}\n {(n + 1) % size:x} 1\n" for n in range(size))
    assert load(dump(f"{functions}-\n{calls}")).functions[0].total_time == size


def test_views_show_ticks_and_mark_estimates(dump):
    recording = load(dump())
    flat, graph = (" ".join(recording.report(view).split()) for view in ("flat", "graph"))
    assert "1,500 ticks in 15 calls of 4 functions" in flat
    assert "400 ticks 26.7% ~1,200 ticks 4 ~300 ticks 0xb0" in flat
    assert "~800 ticks ~800 ticks 8 of 10 → 0xc0" in graph
    assert "~ marks an estimate" in graph
    assert "400 ms 26.7% ~1.20 s" in " ".join(load(dump(), tick_rate=1000).report().split())
    with pytest.raises(ValueError, match="a tscprof dump has no call tree"):
        recording.report("tree")


def test_ticks_survive_saving_and_never_mix_with_seconds(dump, tmp_path):
    ticks, seconds = tmp_path / "ticks.prof", tmp_path / "seconds.prof"
    load(dump()).save(ticks)
    Profile().dump_stats(seconds)
    assert load(ticks).report("graph") == load(dump()).report("graph")
    assert "~3,000 ticks" in load(ticks, dump()).report()
    with pytest.raises(ValueError, match=r"dump\.txt.* in ticks and .*seconds\.prof.* in seconds"):
        load(seconds, dump())
    with pytest.raises(ValueError, match="cannot compare ticks with seconds"):
        render_diff(load(ticks)._data, load(seconds)._data)
    with pytest.raises(ValueError, match="are for tscprof dumps"):
        load(ticks, tick_rate=1000)
    assert load(seconds, dump(), tick_rate=100).total_time == 15


@pytest.mark.parametrize("rate", [0, -1, float("nan"), float("inf")])
def test_a_rate_must_be_a_positive_number(dump, rate):
    with pytest.raises(ValueError, match="the tick rate must be from"):
        load(dump(), tick_rate=rate)


@needs_linux
def test_names_come_from_a_compiled_program(tmp_path, monkeypatch):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    program, path = tmp_path / "program", tmp_path / "dump"
    command = ["cc", "-no-pie", "-o", program, "-x", "c", "-"]
    subprocess.run(command, input=PROGRAM.encode(), check=True)
    path.write_bytes(subprocess.check_output([*EMULATOR, program]))
    with monkeypatch.context() as patch:
        patch.delattr("fastlsprof._os.unpatched.os.O_NONBLOCK")  # as on Windows
        recording = load(path, symbols=program)
    assert values_of(recording) == {
        "main": (1, 10, 70),
        "work": (2, 20, 60),
        "hidden": (2, 40, 40),
        "0x10": (1, 5, 5),
    }
    report = Folder(tmp_path).profile("report", "dump", "--symbols=program", "--tick-rate=10")[1]
    assert "4.00 s 53.3% ~4.00 s 2 ~2.00 s hidden" in " ".join(report.split())
    with pytest.raises(ValueError, match="not a 64-bit little-endian ELF file"):
        load(path, symbols=path)
    path.write_text(DUMP)
    assert "No address has a name" in load(path, symbols=program).report()


@pytest.mark.parametrize(
    "content",
    [
        DUMP.replace("\n", "\r\n").encode("utf-8-sig"),
        DUMP.replace("\n", "\r"),
        ("\ufeff" + DUMP).encode("utf-16-le"),
        ("\ufeff" + DUMP).encode("utf-16-be"),
        "\n \n" + DUMP.replace("\n", " \n\t\n"),
        DUMP.replace(" ", "\t").upper().rstrip(),
    ],
    ids=range(6),
)
def test_files_as_people_save_them(dump, content):
    assert load(dump(content)).report("graph") == load(dump()).report("graph")


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("a 1\nb 1 2", "line 1: expected an address, calls and ticks, but found 'a 1'"),
        ("a 1 2\n\nb -1 2", "line 3: expected an address"),
        (b"a 1 2\nb\xff 1 2", r"line 2: .*xff"),
        ("a 1 2\nb 1 " + "9" * 5000, "line 2: expected"),
        ("a 1 2\nb " + "9" * 19 + " 1", "line 2: the calls add up to more than the limit"),
        ("a 1 2\n-\n a 1", "line 3: a callee comes before any caller"),
        ("a 1 2\n-\na\na 1", "line 4: expected a caller's address alone"),
        ("a 1 2\n-\na\n a", "line 4: expected a callee's address"),
        ("a 1 2\n" + " " * 70_000, "line 2: it is longer than the limit of 65,536"),
    ],
    ids=range(9),
)
def test_a_malformed_line_is_named(dump, content, problem):
    with pytest.raises(ValueError, match=r"dump\.txt': " + problem):
        load(dump(content))


def test_the_size_of_text_is_limited(monkeypatch):
    monkeypatch.setattr(text, "MAX_TEXT", 8)
    assert list(text.numbered_lines(io.BytesIO(b"c\n\nde\n"), b"ab")) == [(1, "abc"), (3, "de")]
    with pytest.raises(BadFile, match="larger than the limit"):
        list(text.numbered_lines(io.BytesIO(b"c\n\nde\nf"), b"ab"))


def test_mutated_dumps_load_or_are_refused_by_name(dump):
    rng, refusals = random.Random(0), []
    for _ in range(300):
        data = bytearray(DUMP.encode())
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            data[at : at + rng.randrange(3)] = rng.choices(
                b"09abcd -\n\r\0\xff", k=rng.randrange(3)
            )
        try:
            recording = load(dump(bytes(data)))
        except ValueError as error:
            refusals.append(str(error))
        else:
            assert "nan" not in recording.report() + recording.report("graph")
    assert 0 < len(refusals) < 300
    assert all("dump.txt" in refusal for refusal in refusals)
