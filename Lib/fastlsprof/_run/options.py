"""What to record and what to make of it: the options that the commands and the magic share."""

from __future__ import annotations

import os
import sys

from fastlsprof._run.hints import about_pstats_file
from fastlsprof._run.recipe import Recipe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from optparse import OptionParser, Values
    from typing import Any

    from fastlsprof._recording import Recording

    Table = dict[str, dict[str, Any]]

# Flags, and how optparse reads them. Each `dest` picks a recorder, or is a keyword of one.
RECORDER_OPTIONS: Table = {
    "--no-builtins": {
        "dest": "builtins",
        "action": "store_false",
        "help": "count the time of built-in functions as their caller's own",
    },
    "--tree": {
        "dest": "tree",
        "action": "store_true",
        "help": "also keep the exact call tree",
    },
    "--max-nodes": {
        "dest": "max_nodes",
        "type": "int",
        "metavar": "N",
        "help": "keep the call tree, with at most N nodes",
    },
    "--threads": {
        "dest": "threads",
        "choices": ("all", "current"),
        "metavar": "WHICH",
        "help": "the threads to record: all, or current; by default, those that cProfile "
        "records, or all with --sample",
    },
    "--clock": {
        "dest": "clock",
        "choices": ("wall", "cpu"),
        "help": "wall (the default), or cpu for each thread's CPU time",
    },
    "--awaits": {
        "dest": "awaits",
        "action": "store_true",
        "help": "also count the invocations of coroutines, and the time that they spend suspended",
    },
    "--compensate": {
        "dest": "compensate",
        "action": "store_true",
        "help": "take the profiler's own cost out of the times, and show it as OVERHEAD",
    },
    "--sample": {
        "dest": "sample",
        "action": "store_true",
        "help": "take samples of the stack, down to the line, instead of counting every call",
    },
    "--interval": {
        "dest": "interval",
        "type": "float",
        "metavar": "SECONDS",
        "help": "with --sample: the time between samples; by default 0.001",
    },
    "--capacity": {
        "dest": "capacity",
        "type": "int",
        "metavar": "N",
        "help": "with --sample: keep room for N frames of different stacks; by default 1000000",
    },
    "--native": {
        "dest": "native",
        "action": "store_true",
        "help": "with --sample: also show the frames of C code",
    },
    "--scopes": {
        "dest": "scopes",
        "action": "store_true",
        "help": "time only the regions that the program marks with fastlsprof.scope",
    },
}
_ONLY_SAMPLED = ("--interval", "--capacity", "--native")
_ONLY_EXACT = ("--no-builtins", "--max-nodes", "--awaits", "--compensate")
_WITH_SCOPES = ("scopes", "tree", "max_nodes")

# Here each `dest` is a keyword of Output.
OUTPUT_OPTIONS: Table = {
    "-o --outfile": {
        "dest": "path",
        "metavar": "FILE",
        "help": "write a file instead of printing a report; its suffix picks the format: "
        ".html, .speedscope.json, .folded, .pb.gz, or else pstats",
    },
    "--format": {
        "dest": "format",
        "help": "the format, whatever the suffix: pstats, html, speedscope, collapsed, pprof",
    },
    "--view": {
        "dest": "view",
        "help": "the report to print: flat, graph, tree, layers",
    },
    "--schema": {
        "dest": "schema",
        "metavar": "FILE",
        "help": "the TOML file of layers and phases, for the layers view or the page",
    },
    "-s --sort": {
        "dest": "sort",
        "metavar": "KEY",
        "help": "the order of the report, such as tottime, cumulative, calls or name",
    },
    "-n --limit": {
        "dest": "limit",
        "type": "int",
        "metavar": "N",
        "help": "show at most N entries; 0 shows all",
    },
    "--lines": {
        "dest": "lines",
        "action": "store_true",
        "help": "show samples by line, instead of by function",
    },
}

DEFAULT_LIMIT = 40


def add_options(parser: OptionParser, table: Table) -> None:
    for flags, reading in table.items():
        parser.add_option(*flags.split(), **reading)


def given(values: Values, table: Table) -> dict[str, Any]:
    """The options of *table* that the user gave."""
    names = {reading["dest"] for reading in table.values()}
    return {name: v for name, v in vars(values).items() if name in names and v is not None}


def resolve_limit(limit: int | None) -> int | None:
    if limit is None:
        return DEFAULT_LIMIT
    if limit < 0:
        raise ValueError("option -n: the limit cannot be negative")
    return limit or None


class Output:
    """A file in some `format`, or else a `view`. Raises ValueError for options that conflict."""

    def __init__(
        self,
        *,
        path: str | None = None,
        format: str | None = None,
        view: str | None = None,
        sort: str | None = None,
        limit: int | None = None,
        lines: bool | None = None,
        schema: str | None = None,
    ) -> None:
        import fastlsprof._formats as _formats
        import fastlsprof._layers as _layers
        import fastlsprof._views as _views

        if path == "":
            raise ValueError("option -o: the file name is empty")
        # With its own argument forgotten, -o takes the script's name.
        if path is not None and path.lower().endswith((".py", ".pyw")) and os.path.isfile(path):
            raise ValueError(f"the profile would overwrite the Python file {path!r}")
        self.warning = ""  # for the caller to show before the work
        if path is not None and format is None:
            format = _formats.format_for(path)
            if format == "pstats":
                self.warning = about_pstats_file(path)
        if path == "-":
            self.warning = "'-' names a file here; for standard output, write /dev/stdout"
        self.path, self.format, self.sort = path, format, sort
        default_view = "flat" if schema is None else "layers"
        self.view, self.limit = default_view if view is None else view, resolve_limit(limit)
        if schema is not None and (self.view != "layers" or format not in (None, "html")):
            raise ValueError("--schema is for --view layers, or for an HTML page")
        self.schema = None if schema is None else _layers.resolve_schema(schema)
        self.lines = bool(lines)
        if format is None:
            check_choice("--view", self.view, _views.VIEWS)
            _views.check_sort(self.view, sort)
            self.needs_tree = _views.needs_tree(self.view)
            return
        check_choice("--format", format, _formats.FORMATS)
        for flag, value in ("--view", view), ("-s", sort), ("-n", limit), ("--lines", lines):
            if value is not None:
                other = "--format" if path is None else "-o"
                raise ValueError(f"{flag} is for a printed report, and cannot go with {other}")
        self.needs_tree = _formats.needs_tree(format)

    def render(self, recording: Recording, stream: Any) -> str:
        """The view, styled for *stream*."""
        from fastlsprof._views import encodable, render, terminal_style

        width, color = terminal_style(stream)
        text = render(
            recording,
            self.view,
            sort=self.sort,
            limit=self.limit,
            lines=self.lines,
            schema=self.schema,
            width=width,
            color=color,
        )
        return encodable(text, stream)

    def encode(self, recording: Recording) -> bytes:
        from fastlsprof._formats import encode

        assert self.format is not None
        return encode(recording, self.format, self.schema)


def check_choice(flag: str, value: str, choices: Any) -> None:
    if value not in choices:
        raise ValueError(
            f"option {flag}: invalid choice: {value!r} (choose from {', '.join(choices)})"
        )


def plan_recipe(recorder: dict[str, Any], output: dict[str, Any]) -> tuple[Recipe, Output]:
    """Choose a recorder that keeps all that the output needs, or raise ValueError."""
    if "format" in output and "path" not in output:
        raise ValueError("--format needs -o FILE")
    if "scopes" in recorder:
        return _plan_scopes(recorder, output)
    if "schema" in output or output.get("view") == "layers":
        raise ValueError(f"{'--schema' if 'schema' in output else '--view layers'} needs --scopes")
    sampled = "sample" in recorder
    for flag in _ONLY_EXACT if sampled else _ONLY_SAMPLED:
        if RECORDER_OPTIONS[flag]["dest"] in recorder:
            raise ValueError(f"{flag} {'cannot go with' if sampled else 'needs'} --sample")
    if "lines" in output and not sampled:
        raise ValueError("--lines needs --sample")
    wants_tree = "tree" in recorder or "max_nodes" in recorder
    if wants_tree and "path" not in output:
        output = {"view": "tree", **output}
    planned = Output(**output)
    if sampled:  # which always keeps the tree
        keywords = {k: v for k, v in recorder.items() if k not in ("sample", "tree")}
        return Recipe("Sampler", keywords), planned
    if wants_tree or planned.needs_tree:
        recorder = {**recorder, "tree": True}
    return Recipe("Profile", recorder), planned


def _plan_scopes(recorder: dict[str, Any], output: dict[str, Any]) -> tuple[Recipe, Output]:
    for flag, reading in RECORDER_OPTIONS.items():
        if reading["dest"] in recorder and reading["dest"] not in _WITH_SCOPES:
            raise ValueError(f"{flag} cannot go with --scopes")
    if "lines" in output:
        raise ValueError("--lines cannot go with --scopes")
    keywords = {k: v for k, v in recorder.items() if k not in ("scopes", "tree")}
    if ("tree" in recorder or keywords) and not output.keys() & {"path", "schema"}:
        output = {"view": "tree", **output}
    if keywords.get("max_nodes", 0) > sys.maxsize:  # Scopes would object only once it is enabled
        raise ValueError("option --max-nodes: the number is too large")
    return Recipe("Scopes", keywords), Output(**output)


def plan_run(recorder: dict[str, Any], output: dict[str, Any]) -> tuple[Any, Output]:
    """As plan_recipe, with the recorder made."""
    recipe, planned = plan_recipe(recorder, output)
    return recipe.make(), planned


def titled(recording: Recording, title: str) -> Recording:
    return type(recording)(recording._parts, recording._info._replace(title=title))
