"""The options that the command line, the magic and pytest share, and how they combine."""

from fastlsprof._output import FORMATS, VIEWS

from .parser import Option, grouped

# Titles in the help, under which a command may put options of its own.
TO_RECORD, TO_SHOW, TO_LEAVE_OUT = "What to record", "What to show", "What to leave out"
TO_WRITE, SAMPLING = "Files and formats", "Sampling"

INTERVAL = Option("--interval=SECONDS", "the time between samples (0.001)", float)
CAPACITY = Option("--capacity=N", "room for N frames of different stacks (1000000)", int)
RECORDER_OPTIONS = (
    *grouped(
        TO_RECORD,
        Option("--tree", "the exact call tree too; what needs it turns it on"),
        Option("--max-nodes=N", "the call tree, with at most N nodes", int),
        Option("--timeline", "when the 100,000 longest calls happened"),
        Option("--timeline-calls=N", "the timeline, with the N longest calls", int),
        Option("--gc", "garbage collection, as a row of its own"),
        Option("--awaits", "coroutines' invocations, and their time suspended"),
        Option("--context", "each asyncio or trio task, as a track of its own"),
        Option("--threads=WHICH", "all or current; by default, as cProfile", ("all", "current")),
        Option("--clock=CLOCK", "wall (the default), or cpu for CPU time", ("wall", "cpu")),
        Option("--compensate", "times with the profiler's own cost taken out"),
        Option("--no-builtins", "no built-in functions: their time is their caller's"),
        Option("--scopes", "only the regions marked with fastlsprof.scope"),
    ),
    *grouped(
        SAMPLING,
        Option("--sample", "sample every thread's stack, instead of counting calls"),
        INTERVAL,
        CAPACITY,
        Option("--native", "sample, with the frames of C code too"),
        Option("--native-all", "like --native, with the interpreter's own frames too"),
    ),
)
FILTER_OPTIONS = grouped(
    TO_LEAVE_OUT,
    Option("--mine", "keep your own code; a call into a library is one row"),
    Option("--only=NAME", "like --mine, for a package, module or path; repeatable", list),
)
LIMIT = Option("-n --limit=N", "at most N entries (40); 0 shows all", int)
OUTPUT_OPTIONS = (
    *grouped(
        TO_SHOW,
        Option("--lines", "the time of each line"),
        Option("-s --sort=KEY", "by tottime, cumulative, calls, name, longest_call, ..."),
        LIMIT,
        Option("--view=VIEW", f"one of {', '.join(VIEWS)}", VIEWS),
        Option("--schema=FILE", "layers and phases in TOML, for that view or the page"),
    ),
    *grouped(
        TO_LEAVE_OUT,
        *FILTER_OPTIONS,
        Option("--focus=FUNCTION", "keep what runs below that function"),
        Option("--no-idle", "drop threads and stacks that only wait for work"),
    ),
    *grouped(
        TO_WRITE,
        Option(
            "-o --outfile=FILE",
            "write a file, in the format of its suffix: .html, .json, .csv, .md, .trace.json, "
            ".speedscope.json, .folded, .pb.gz, or else pstats, which report and diff read. "
            "With --view or -n, print a report too",
        ),
        Option("--format=FORMAT", f"whatever the suffix, one of {', '.join(FORMATS)}", FORMATS),
        Option("--no-source", "keep your source code out of the HTML page"),
    ),
)
# All that apply where a program is run.
RUN_OPTIONS = (
    *OUTPUT_OPTIONS,
    *RECORDER_OPTIONS,
    *grouped(
        "Processes and long runs",
        Option("--subprocesses", "also record the program's Python children"),
        Option(
            "--every=SECONDS", "write a file each period, as in -o 'p-{pid}-{time}.prof'", float
        ),
        Option("--dump-on=SIGNAL", "write the profile so far at a signal, such as SIGUSR2"),
    ),
)

# Besides these, a view, a format or a sort key implies the option that records what it shows.
IMPLIED = {
    "--interval": "--sample",
    "--capacity": "--sample",
    "--native-all": "--native",
    "--native": "--sample",
    "--max-nodes": "--tree",
    "--timeline-calls": "--timeline",
    "--schema": "--scopes",
}

# Config makes up these three, so that the table can speak of them.
NO_FILE, NO_LAYERS, NOT_DATA = "no -o", "neither the layers view nor the page", "a format of files"

# Every combination that is refused: an option, those that it cannot go with, and the reason.
REFUSED = (
    ("--sample", ("--awaits", "--timeline", "--exact"), "samples do not show when calls begin"),
    ("--sample", ("--max-nodes",), "the limit of a sampler is --capacity"),
    ("--scopes", ("--timeline",), "a timeline has them anyway"),
    (
        "--scopes",
        ("--sample", "--awaits", "--context", "--gc", "--lines", "--mine", "--only", "--no-idle"),
        "it records scopes, and no functions",
    ),
    ("--scopes", ("--clock cpu", "--threads current"), "scopes have wall time, on all threads"),
    ("--scopes", ("attach",), "scopes cannot be recorded from outside"),
    ("--context", ("--threads", "--clock cpu", "--native"), "a task is not tied to a thread"),
    ("--context", ("--compensate",), "the cost of following tasks is not measured"),
    ("--timeline", ("--clock cpu",), "threads' CPU clocks share no time axis"),
    ("--exact", ("--live", "--subprocesses"), "one process sends its profile, once"),
    ("--every", (NO_FILE,), "each period needs a file, as in -o 'p-{pid}-{time}.prof'"),
    ("--schema", (NO_LAYERS,), "nothing else shows layers"),
    ("--format", (NOT_DATA,), "the program shares standard output, so add -o FILE"),
    ("--format", ("--view",), "both would be printed, so add -o FILE"),
    ("--no-source", ("--view source",), "that view is the source"),
)
