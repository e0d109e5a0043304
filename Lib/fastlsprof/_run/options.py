"""What to record and what to make of it: the options that the commands and the magic share."""

from fastlsprof._run.parser import Option, grouped

# Titles in the help, under which a command may put options of its own.
TO_RECORD, TO_SHOW, TO_LEAVE_OUT = "What to record", "What to show", "What to leave out"
TO_WRITE, SAMPLING = "Files and formats", "Sampling"

INTERVAL = Option("--interval=SECONDS", "the time between samples (0.001)", float)
CAPACITY = Option("--capacity=N", "room for N frames of different stacks (1000000)", int)

# Each key picks a recorder, or is a keyword of one.
RECORDER_OPTIONS = (
    *grouped(
        TO_RECORD,
        Option("--tree", "the exact call tree too; what needs it turns it on"),
        Option("--max-nodes=N", "the call tree, with at most N nodes", int),
        Option("--timeline", "when the 100,000 longest calls happened", yields=True),
        Option("--timeline-calls=N", "the timeline, with the N longest calls", int, yields=True),
        Option("--gc", "garbage collection, as a row of its own"),
        Option("--awaits", "coroutines' invocations, and their time suspended"),
        Option("--context", "each asyncio or trio task, as a track of its own", yields=True),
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
        Option("--native", "also show the frames of C code"),
        Option("--native-all", "like --native, with the interpreter's own frames too", yields=True),
    ),
)
ONLY_SAMPLED = "interval", "capacity", "native", "native_all"
ONLY_EXACT = (
    "no_builtins",
    "max_nodes",
    "awaits",
    "compensate",
    "context",
    "timeline",
    "timeline_calls",
)
WITH_SCOPES = "scopes", "tree", "max_nodes"

# Each key is a keyword of Trimming.
SELECTION_OPTIONS = grouped(
    TO_LEAVE_OUT,
    Option("--mine", "keep your own code; a call into a library is one row", yields=True),
    Option(
        "--only=NAME", "like --mine, for a package, module or path; repeatable", list, yields=True
    ),
)
TRIMMING_OPTIONS = grouped(
    TO_LEAVE_OUT,
    *SELECTION_OPTIONS,
    Option("--focus=FUNCTION", "keep what runs below that function", yields=True),
    Option("--no-idle", "drop threads and stacks that only wait for work", yields=True),
)

# Each key is a keyword of Output.
LIMIT = Option("-n --limit=N", "at most N entries (40); 0 shows all", int)
OUTPUT_OPTIONS = (
    *grouped(
        TO_SHOW,
        Option("--lines", "the time of each line"),
        Option("-s --sort=KEY", "by tottime, cumulative, calls, name, longest_call, ..."),
        LIMIT,
        Option("--view=VIEW", "one of flat, graph, tree, source, layers, imports"),
        Option("--schema=FILE", "layers and phases in TOML, for that view or the page"),
    ),
    *TRIMMING_OPTIONS,
    *grouped(
        TO_WRITE,
        Option(
            "-o --outfile=FILE",
            "write a file, in the format of its suffix: .html, .trace.json, .speedscope.json, "
            ".folded, .pb.gz, or else pstats, which report and diff read",
            key="path",
        ),
        Option(
            "--format=FORMAT",
            "the table as json, csv or markdown; or, whatever the suffix, "
            "pstats, html, speedscope, collapsed, pprof, trace",
        ),
        Option("--no-source", "keep your source code out of the HTML page", yields=True),
    ),
)
