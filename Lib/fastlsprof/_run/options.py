"""What to record and what to make of it: the options that the commands and the magic share."""

from fastlsprof._run.parser import Option

# Each key picks a recorder, or is a keyword of one.
RECORDER_OPTIONS = (
    Option("--no-builtins", "count the time of built-in functions as their caller's own"),
    Option("--tree", "also keep the exact call tree"),
    Option("--max-nodes=N", "keep the call tree, with at most N nodes", int),
    Option(
        "--threads=WHICH",
        "the threads to record: all, or current; by default, those that cProfile "
        "records, or all with --sample",
        ("all", "current"),
    ),
    Option(
        "--clock=CLOCK", "wall (the default), or cpu for each thread's CPU time", ("wall", "cpu")
    ),
    Option(
        "--awaits",
        "also count the invocations of coroutines, and the time that they spend suspended",
    ),
    Option(
        "--compensate", "take the profiler's own cost out of the times, and show it as OVERHEAD"
    ),
    Option("--context", "give each asyncio or trio task a track of its own", yields=True),
    Option("--gc", "show garbage collection as a row of its own, as samples always do"),
    Option("--timeline", "also keep when the 100,000 longest calls happened", yields=True),
    Option("--timeline-calls=N", "keep the timeline, with the N longest calls", int, yields=True),
    Option(
        "--sample", "take samples of the stack, down to the line, instead of counting every call"
    ),
    Option(
        "--interval=SECONDS", "with --sample: the time between samples; by default 0.001", float
    ),
    Option(
        "--capacity=N",
        "with --sample: keep room for N frames of different stacks; by default 1000000",
        int,
    ),
    Option("--native", "with --sample: also show the frames of C code"),
    Option("--native-all", "like --native, with the interpreter's own C frames too", yields=True),
    Option("--scopes", "time only the regions that the program marks with fastlsprof.scope"),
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
SELECTION_OPTIONS = (
    Option(
        "--mine",
        "only your own code; a call into a library is one row, with all the time below it",
        yields=True,
    ),
    Option(
        "--only=NAME",
        "like --mine, for a package, a module or a path; may be repeated",
        list,
        yields=True,
    ),
)
TRIMMING_OPTIONS = (
    *SELECTION_OPTIONS,
    Option("--no-idle", "leave out threads and stacks that only wait for work", yields=True),
    Option("--focus=FUNCTION", "only what runs below that function", yields=True),
)

# Each key is a keyword of Output.
LIMIT = Option("-n --limit=N", "show at most N entries; 0 shows all", int)
OUTPUT_OPTIONS = (
    Option(
        "-o --outfile=FILE",
        "write a file instead of printing a report; its suffix picks the format: "
        ".html, .speedscope.json, .folded, .pb.gz, .trace.json, or else pstats",
        key="path",
    ),
    Option(
        "--format=FORMAT",
        "json, csv or markdown for the table of functions; or a file's format, "
        "whatever the suffix: pstats, html, speedscope, collapsed, pprof, trace",
    ),
    Option("--view=VIEW", "the report to print: flat, graph, tree, source, layers, imports"),
    Option("--schema=FILE", "the TOML file of layers and phases, for the layers view or the page"),
    Option("-s --sort=KEY", "the order of the report, such as tottime, cumulative, calls or name"),
    LIMIT,
    Option(
        "--lines",
        "count and time each line of your own code; "
        "for samples or a saved profile, show lines instead of functions",
    ),
    *TRIMMING_OPTIONS,
    Option("--no-source", "keep your source code out of the HTML page", yields=True),
)
