"""Reading systrace and atrace text. model/test_layers.py has the accounting of it."""

import random
import re
import subprocess
import sys
import tracemalloc
import zlib

import pytest

import fastlsprof
from fastlsprof._output.readers import systrace
from support.layer_cases import event, trace_of, values_of
from support.model import notes_of
from support.systems import needs_dev_fd

HEADER = "# tracer: nop\n#\n#   TASK-PID    TGID   CPU#  ||||    TIMESTAMP  FUNCTION\n"
TRACE = HEADER + trace_of("LA_PP(LR_PP)")
OPENING = '  <script class="trace-data" type="application/text">\n'


def page(*sections):
    """Laid out as systrace does it. Only the viewer is made up."""
    viewer = f"<script>\n{'var a=1;' * 40_000}\nshow('{OPENING.strip()}');\n</script>\n"
    data = "".join(f"{OPENING}{section}  </script>\n" for section in sections)
    return f"<!DOCTYPE HTML>\n<html>\n{viewer}<!-- BEGIN TRACE -->\n{data}</body>\n</html>\n"


FIGURES = {"LA_PP": (7, 5), "LR_PP": (2, 2)}


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "the.trace"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return fastlsprof.load(path)

    return load


def rows(recording):
    return {f.name: (f.calls, f.self_time, f.total_time) for f in recording.functions}


@pytest.mark.parametrize(
    ("start", "thread"),
    [
        ("my app-632  (  630) [005] ...1 ", "my app-632"),
        ("  app-632   [005] ", "app-632"),
        ("<...>-632 (-----) [005] d..2. ", "<...>-632"),
        ("Binder:1-2_3-632 (-------) [005] .... ", "Binder:1-2_3-632"),
        ("a-1 [2] (b)-632 [005] ...1 ", "a-1 [2] (b)-632"),
        ("#1 worker-632 [005] ...1 ", "#1 worker-632"),
    ],
)
def test_forms_of_a_line(load, start, thread):
    marks = f"{start}143802.762731: tracing_mark_write: B|630|a|b: c\n"
    recording = load(f"{HEADER}{marks}{start}143802.762731001: tracing_mark_write: E")
    assert rows(recording) == {"a|b: c": (1, 1e-9, 1e-9)}
    assert [t.name for t in recording.threads] == [thread]


@pytest.mark.parametrize(
    "content",
    [
        TRACE.removeprefix(HEADER),
        TRACE.replace("\n", "\r\n"),
        TRACE.replace("\n", "\r\r\n"),
        TRACE.replace("\n", " \n\n"),
        "\n\n" + TRACE,
        "capturing trace... done\nTRACE:\n" + TRACE,
        TRACE.encode("utf-8-sig"),
        TRACE.replace("\n", "\r\n").encode("utf-16"),
        " done\nTRACE:\n" + TRACE,
        TRACE.replace("tracing_mark_write", "0"),
        TRACE.replace("tracing_mark_write", "print"),
        TRACE.replace("tracing_mark_write", "print:        tracing_mark_write"),
        TRACE.replace("]LR_PP\n", "]LR_PP\nFROM b\n\n  WHERE c-1 > 2\n"),
        TRACE + "app-1 [000] d..2 0.5: <stack trace>\n" + " => schedule\n" * 900,
        page(TRACE),
        page(TRACE.removeprefix(HEADER).rstrip()),
        page("PROCESS DUMP\nUSER PID\n", TRACE, '{"traceEvents": [' + "{}," * 50_000 + "{}]}"),
        page(TRACE).replace("\n", "\r\n").encode("utf-16"),
    ],
    ids=range(18),
)
def test_files_as_people_save_them(load, content):
    recording = load(content)
    assert rows(recording) == rows(load(TRACE))
    assert (values_of(recording.layers()), recording._data.info.notes) == (FIGURES, ())


def test_a_tag_in_a_name_does_not_end_the_trace_in_a_page(load):
    recording = load(page(event(1, "B|1|<script>a</script>") + event(3, "E")))
    assert rows(recording) == {"<script>a</script>": (1, 2, 2)}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (page("PROCESS DUMP\n", "{}"), "it is a page, not a profile"),
        (page(HEADER + "what?\n"), "line 12: expected an event"),
        (page(HEADER + "x" * 70_000), "line 12: it is longer than the limit"),
        ('<html>\n<script id="viewer-data" type="text/plain">\nH4sI\n', "is compressed"),
        (b"TRACE:\n" + zlib.compress(TRACE.encode()), "without -z"),
        ("done\nand dusted\n", "it is not a profile"),
        (event(1, "B|1|a") + "app-632 [005] ...1 14", "line 2: expected an event"),
        (event(1, "B|1|a") + "2.0: tracing_mark_write: E", "line 2: expected an event"),
        (event(1, "B|1|a") + "garbage!\n" * 600, "line 514: expected an event"),
        (event(1, "B|1|a") + event(10**11, "E"), "line 2: its time is out of range"),
    ],
    ids=range(10),
)
def test_what_only_resembles_a_trace_is_refused(load, content, cause):
    with pytest.raises(ValueError, match=cause):
        load(content)


def test_our_own_page_is_no_trace(load, tmp_path):
    load(event(1, f"B|1|{OPENING}") + event(2, "E")).save(tmp_path / "out.html")
    with pytest.raises(ValueError, match="it is a page, not a profile: save one as a pstats file"):
        fastlsprof.load(tmp_path / "out.html")


def test_further_lines_of_other_events_are_counted(load):
    recording = load(TRACE + "app-1 [000] 0.5: console: one\ntwo\nthree\n")
    assert rows(recording) == rows(load(TRACE))
    assert list(notes_of(recording)) == ["Skipped 2 further lines after the kernel's own events."]


def test_odd_bytes_in_names(load):
    recording = load(TRACE.encode().replace(b"]LR_PP", b"]a\xff\x0c\0b").replace(b"my", b"\xe9"))
    assert values_of(recording.layers()) == FIGURES
    assert "a\\xff\\x0c\\x00b" in recording.report()


def test_other_events_and_marks_are_skipped(load):
    others = [
        "<idle>-0 (-----) [001] d..2 1.5: sched_switch: prev_comm=tracing_mark_write: E\n",
        *(event(1.5, text) for text in ["C|630|n|4", "S|630|a|1", "F|630|a|1", "Ended", ""]),
        event(1.5, "trace_event_clock_sync: parent_ts=1.5"),
    ]
    assert rows(load(event(1, "B|630|a") + "".join(others) + event(2, "E"))) == {"a": (1, 1, 1)}


def test_interleaved_threads_nest_apart_and_add_up(load):
    lines = zip(*(trace_of("LA_PP(LR_PP)", n).splitlines(True) for n in (1, 2)), strict=True)
    recording = load("".join(map("".join, lines)))
    assert [values_of(thread.layers()) for thread in recording.threads] == [FIGURES] * 2
    assert values_of(recording.layers()) == {"LA_PP": (14, 10), "LR_PP": (4, 4)}


def test_a_trace_that_starts_and_ends_inside_regions(load):
    recording = load(event(0, "E") + event(1, "B|1|a") + event(3, "B|1|b") + event(7, "C|1|n|1", 9))
    assert rows(recording) == {"a": (1, 2, 6), "b": (1, 4, 4)}
    starts, ends = notes_of(recording)
    assert "starts in the middle of 1 scope," in starts
    assert "ends in the middle of 2 scopes," in ends


def test_a_switch_from_a_region_that_began_before_the_trace(load):
    recording = load(event(0, "B|1|[SW][NN_LC_PCO]a") + event(1, "E") + event(3, "E"))
    assert rows(recording) == {"a": (1, 1, 1)}
    assert "starts in the middle" in recording._data.info.notes[0].text


def test_lost_events_and_a_clock_that_runs_backwards(load):
    recording = load(event(5, "B|1|a") + "CPU:2 [LOST 31 EVENTS]\n" + event(4, "E"))
    assert rows(recording) == {"a": (1, 0, 0)}
    assert re.search(
        "lost events.*backwards", " ".join(note.text for note in recording._data.info.notes)
    )


def test_a_trace_without_marks(load):
    recording = load(HEADER)
    assert (dict(recording.layers()), recording.functions) == ({}, ())
    assert "no scopes" in recording.report()


def test_the_default_schema_survives_merging_and_saving(load, tmp_path):
    load(trace_of("LR_PP(LR_PI)"))
    fastlsprof.load(*[tmp_path / "the.trace"] * 2).save(tmp_path / "out.prof")
    recording = fastlsprof.load(tmp_path / "out.prof")
    assert recording.layers()["LR", "PP"].total_time == 10
    assert recording.layers({})["LR", "PP"].total_time == 14


@needs_dev_fd
def test_report_reads_a_pipe():
    command = [sys.executable, "-m", "fastlsprof", "report", "/dev/stdin", "--view", "tree"]
    result = subprocess.run(command, input=TRACE, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search(r"7\.0+ s.*LA_PP.*\n.*2\.0+ s.*LR_PP", result.stdout), result.stdout


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("my app-632  (  630) [005] ...1 1438", "expected an event"),
        (event(1, "B"), r"B\|pid\|name"),
        (event(1, "B|pid|name"), r"B\|pid\|name"),
        (event(1, "B|1|[NN_LR]name"), "NN_layer_phase"),
        (event(1e30, "E"), "expected an event"),
        ("x" * 70_000, "longer than the limit"),
        # Each would take minutes if the pattern backtracked.
        ("-1" * 30_000, "expected an event"),
        ("a-1" + " " * 60_000 + "x", "expected an event"),
        ("-1 [1] " * 9_000, "expected an event"),
    ],
    ids=range(9),
)
def test_a_malformed_line_is_named(load, line, cause):
    with pytest.raises(ValueError, match=rf"the\.trace': line 9: .*{cause}"):
        load(f"{TRACE}\n{line}")


@pytest.mark.parametrize("limit", ["MAX_DEPTH", "MAX_NODES", "MAX_THREADS", "MAX_NAMES"])
def test_limits(load, monkeypatch, limit):
    monkeypatch.setattr(systrace, limit, 3)
    lines = [event(n, f"B|1|{n}", n if limit == "MAX_THREADS" else 1) for n in range(4)]
    assert len(load("".join(lines[:3])).functions) == 3
    with pytest.raises(ValueError, match="line 4: it has more than the limit of 3 "):
        load("".join(lines))


def test_memory_does_not_grow_with_the_length():
    lines = ((n, event(n, "E" if n % 2 else "B|1|a")) for n in range(10_000))
    tracemalloc.start()
    try:
        recording = fastlsprof.Recording(systrace.read(lines))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert rows(recording) == {"a": (5000, 5000, 5000)}
    assert peak < 50_000


def test_mutated_traces_load_or_are_refused(load):
    rng = random.Random(6)
    clean = (HEADER + trace_of("LA_PO(LA_PP, [SW]LA_PC(LR_PC(LI_PC([SUB]LR_PC), LR_PI)))")).encode()
    loaded = 0
    for _ in range(400):
        lines = clean.splitlines(True)
        lines.insert(rng.randrange(len(lines)), lines.pop(rng.randrange(len(lines))))
        data = bytearray(b"".join(lines))
        for _ in range(rng.randint(0, 3)):
            at = rng.randrange(len(data))
            data[at : at + rng.randint(0, 3)] = rng.choice(
                [b"", b"9", b"|", b"\n", rng.randbytes(2)]
            )
        try:
            recording = load(bytes(data))
        except ValueError as error:
            assert re.search(r"the\.trace': (line \d+: |it is not a profile)", str(error))
            continue
        loaded += 1
        assert all(0 <= b.self_time <= b.total_time + 1e-3 for b in recording.layers().values())
        assert recording.report("tree")
    assert 100 < loaded < 400
