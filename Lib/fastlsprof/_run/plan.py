"""From the options to a recorder and an output that suit each other."""

from __future__ import annotations

import os
import sys

from fastlsprof._recorders.profile import Profile
from fastlsprof._run.hints import about_pstats_file
from fastlsprof._run.options import ONLY_EXACT, ONLY_SAMPLED, WITH_SCOPES
from fastlsprof._run.parser import check_choice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from fastlsprof._model.data import ProfileData
    from fastlsprof._reports.data import Listing
    from fastlsprof._run import Recorder

DEFAULT_LIMIT = 40
# The option that records the figure of a sort key.
NEEDED_TO_SORT = {
    "longest_call": "timeline",
    "longest": "timeline",
    "suspended": "awaits",
    "invocations": "awaits",
}
_TOO_MANY_NODES = "option --max-nodes: the number is too large"


class Recipe:
    """How to make a recorder, in a form that JSON can carry to another process."""

    def __init__(self, kind: str, keywords: dict[str, Any]) -> None:
        self.kind, self.keywords = kind, keywords

    def make(self) -> Recorder:
        """Raises ValueError for keywords that the recorder refuses."""
        try:
            if self.kind == "Sampler":
                from fastlsprof._recorders.sampler import Sampler

                return Sampler(**self.keywords)
            if self.kind == "Scopes":
                from fastlsprof._recorders.scopes import Scopes

                return Scopes(**self.keywords)
            keywords = dict(self.keywords)
            if keywords.pop("mine", False):
                from fastlsprof._model.selection import MINE

                keywords["only"] = [MINE, *keywords.get("only", ())]
            return Profile(builtins=not keywords.pop("no_builtins", False), **keywords)
        except OverflowError:
            raise ValueError(_TOO_MANY_NODES) from None
        except NotImplementedError as error:
            raise ValueError(str(error)) from None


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
        no_source: bool = False,
        **trimming: Any,
    ) -> None:
        from fastlsprof._formats import DATA_FORMATS, FORMATS, format_for, needs_tree

        if path == "":
            raise ValueError("option -o: the file name is empty")
        # With its own argument forgotten, -o takes the script's name.
        if path is not None and path.lower().endswith((".py", ".pyw")) and os.path.isfile(path):
            raise ValueError(f"the profile would overwrite the Python file {path!r}")
        self.warning = ""  # for the caller to show before the work
        if path is not None and format is None:
            format = format_for(path)
            if format == "pstats":
                self.warning = about_pstats_file(path)
        if path == "-":
            self.warning = "'-' names a file here; for standard output, write /dev/stdout"
        self.path, self.format, self._is_data = path, format, format in DATA_FORMATS
        default_view = "flat" if schema is None else "layers"
        self.view = default_view if view is None else view
        # Listings are long, and the source view leaves out light functions by itself.
        unlimited = self.view == "source" or format in ("json", "csv")  # Data is whole, too.
        most = None if limit is None and unlimited else resolve_limit(limit)
        if limit == 0 and self.view == "source":
            most = sys.maxsize
        self._shape: Any = {"sort": sort, "limit": most, "lines": bool(lines)}
        if schema is not None and (self.view != "layers" or format not in (None, "html")):
            raise ValueError("--schema is for --view layers, or for an HTML page")
        if no_source and self.view == "source":
            raise ValueError("--no-source cannot go with the source view")
        self._no_source, self._trimming = no_source, None
        if trimming:
            from fastlsprof._run.trimming import Trimming

            self._trimming = Trimming(**trimming)
        self.schema = None
        if schema is not None:
            from fastlsprof._model.layers.schema import resolve_schema

            self.schema = self._shape["schema"] = resolve_schema(schema)
        if format is None:
            import fastlsprof._reports.text as views

            check_choice("--view", self.view, views.VIEWS)
            views.check_sort(self.view, sort)
            self.needs_tree = views.needs_tree(self.view) or bool(trimming)
            return
        check_choice("--format", format, FORMATS + DATA_FORMATS)
        shaping = {"--view": view, "-s": sort, "-n": limit, "--lines": lines}
        if self._is_data:
            from fastlsprof._reports.text import check_sort

            check_sort("flat", sort)
            shaping = {"--view": None if view == "flat" else view}
        for flag, value in shaping.items():
            if value is not None:
                other = "--format" if path is None or self._is_data else "-o"
                raise ValueError(f"{flag} is for a printed report, and cannot go with {other}")
        self.needs_tree = needs_tree(format) or bool(trimming)

    def trim(self, profile: ProfileData, *, forgiving: bool = True) -> ProfileData:
        """What is to be shown of a profile. Be *forgiving* if it is all that is kept of a run."""
        if self._trimming is not None:
            profile = self._trimming.apply(profile, forgiving=forgiving)
        return profile.replace(sources=()) if self._no_source else profile

    def produce(self, profile: ProfileData, stream: Any) -> str | bytes:
        """The content of the file, or else the view, styled for *stream*."""
        if self._is_data:
            return self._listing(profile).encode(str(self.format))
        if self.format is not None:
            from fastlsprof._formats import encode

            return encode(profile, self.format, self.schema)
        from fastlsprof._os.terminal import encodable, terminal_style
        from fastlsprof._reports.text import render

        width, color = terminal_style(stream)
        text = render(profile, self.view, width=width, color=color, **self._shape)
        return encodable(text, stream)

    def notes_left_over(self, profile: ProfileData) -> str:
        """What CSV has no place for, and has to be said beside it."""
        return " ".join(self._listing(profile).notes) if self.format == "csv" else ""

    def _listing(self, profile: ProfileData) -> Listing:
        from fastlsprof._reports.data import Listing

        return Listing(profile, **self._shape)


def asks_for_data(options: dict[str, Any]) -> bool:
    if "format" not in options:
        return False
    from fastlsprof._formats import DATA_FORMATS

    return options["format"] in DATA_FORMATS


def check_format_has_file(options: dict[str, Any]) -> None:
    if "format" in options and "path" not in options:
        from fastlsprof._formats import DATA_FORMATS, FORMATS

        check_choice("--format", options["format"], FORMATS + DATA_FORMATS)
        raise ValueError("--format needs -o FILE")


def plan(
    recorder: dict[str, Any], output: dict[str, Any], *, prints_data: bool = False
) -> tuple[Recipe, Output]:
    """Choose a recorder that keeps all that the output needs, or raise ValueError."""
    if not (prints_data and asks_for_data(output)):
        check_format_has_file(output)
    if "only" in output:
        output = {**output, "only": list(map(_anchored, output["only"]))}
    wishes = {**recorder, **output}
    if "scopes" in recorder:
        kind = "Scopes"
        _refuse(
            ["timeline", "timeline_calls"], wishes, "cannot go with --scopes; it has them anyway"
        )
        others = [key for key in recorder if key not in WITH_SCOPES]
        _refuse([*others, "lines", "mine", "only", "no_idle"], wishes, "cannot go with --scopes")
        if recorder.get("max_nodes", 0) > sys.maxsize:  # Scopes would object only once enabled
            raise ValueError(_TOO_MANY_NODES)
    elif "schema" in output or output.get("view") == "layers":
        raise ValueError(f"{'--schema' if 'schema' in output else '--view layers'} needs --scopes")
    elif "sample" in recorder:
        kind = "Sampler"
        _refuse(ONLY_EXACT, wishes, "cannot go with --sample")
        recorder = {key: value for key, value in recorder.items() if key != "gc"}
        if recorder.pop("native_all", False):
            recorder["native"] = "all"
    else:
        kind = "Profile"
        _refuse(ONLY_SAMPLED, wishes, "needs --sample")
        recorder, output = _for_exact_run(dict(recorder), dict(output))
    wants_tree = "tree" in recorder or "max_nodes" in recorder
    if wants_tree and not output.keys() & {"path", "schema", "format"}:
        output = {"view": "tree", **output}
    planned = Output(**output)
    keywords = {k: v for k, v in recorder.items() if k not in ("sample", "scopes", "tree")}
    if kind == "Profile" and (wants_tree or planned.needs_tree):  # The others always keep it.
        keywords["tree"] = True
    if planned.format == "trace":
        if kind != "Profile":
            flag = "--sample" if kind == "Sampler" else "--scopes"
            raise ValueError(f"the trace format needs a timeline, which cannot go with {flag}")
        keywords.setdefault("timeline", True)
    return Recipe(kind, keywords), planned


def _for_exact_run(
    recorder: dict[str, Any], output: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Move to the recorder what it can do as it records."""
    if "timeline_calls" in recorder:
        recorder["timeline"] = recorder.pop("timeline_calls")
        if recorder["timeline"] < 1:
            raise ValueError("option --timeline-calls: the number must be at least 1")
    if needed := NEEDED_TO_SORT.get(output.get("sort", "")):
        recorder.setdefault(needed, True)
    if "lines" in output or output.get("view") == "source":
        _refuse(["no_idle"], output, "needs --sample to go with lines")
        recorder["lines"] = True
        if asks_for_data(output):
            output.setdefault("view", "flat")
        elif "path" not in output:
            output.setdefault("view", "source")
        if output.get("view") != "flat":  # Exact lines form no tree or graph.
            output.pop("lines", None)
    if "no_idle" not in output:  # which has to see the libraries' calls before they are folded
        recorder |= {key: output.pop(key) for key in ("mine", "only") if key in output}
    return recorder, output


def _anchored(choice: str) -> str:
    """A name, or a path that holds in any working folder."""
    from fastlsprof._model.selection import is_module_name

    is_path = choice and not is_module_name(choice)
    return os.path.abspath(os.path.expanduser(choice)) if is_path else choice


def _refuse(keys: Iterable[str], wishes: dict[str, Any], reason: str) -> None:
    for key in keys:
        if key in wishes:
            raise ValueError(f"--{key.replace('_', '-')} {reason}")


def profile_of(recorder: Recorder, *, clear: bool = False) -> ProfileData:
    """What a recorder has seen of the program, and not of us."""
    if not hasattr(recorder, "_read"):  # which only a Sampler has
        return (recorder.recording(clear=True) if clear else recorder.recording())._data
    from fastlsprof._run.sampling import without_our_frames

    return without_our_frames(recorder._read(clear)[0])  # with no warning in the program's name
