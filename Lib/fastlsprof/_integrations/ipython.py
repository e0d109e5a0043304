"""The %fastlsprof and %%fastlsprof magics."""

import ast
import html
import os
import re
import threading
from types import CodeType
from typing import Any

from IPython.core import magic as marks
from IPython.core.error import UsageError
from IPython.display import display

from fastlsprof._formats import encode
from fastlsprof._run.delivery import Delivery, warning_about
from fastlsprof._run.options import OUTPUT_OPTIONS, RECORDER_OPTIONS, TRIMMING_OPTIONS
from fastlsprof._run.parser import Option, Parser, given
from fastlsprof._run.plan import Output, plan, profile_of
from fastlsprof._run.target import launch

PARSER = Parser(
    Option("-h --help", "show this text"),
    *OUTPUT_OPTIONS,
    *RECORDER_OPTIONS,
    usage="%fastlsprof [options] statement\n       %%fastlsprof [options]",
    description="Profile a statement or a cell. A notebook shows the interactive page, unless an "
    "option asks for text or a file; a terminal shows text.",
)
# Without allow-same-origin, the page's script cannot reach the notebook.
FRAME = (
    '<iframe title="fastlsprof" sandbox="allow-scripts" '
    'style="width: 100%; height: 640px; border: 0" srcdoc="{}"></iframe>'
)
FOR_THE_PAGE = {"schema", "no_source", *(option.key for option in TRIMMING_OPTIONS)}
SHELL_PACKAGES = "IPython.", "ipykernel.", "debugpy.", "_pydev", "google.colab."
RESULT = "_fastlsprof_result"
WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")
QUOTED = re.compile(r"""(["'])(.*?)\1""")


def _split(line: str) -> tuple[dict[str, Any], str]:
    """Read the leading options, and return them with the rest of the line, untouched."""
    words = list(WORD.finditer(line))
    values, rest = PARSER.parse((w[0] for w in words), unquote=lambda w: QUOTED.sub(r"\2", w))
    return values, line[words[-len(rest)].start() :].rstrip() if rest else ""


def register(shell: Any) -> None:
    def magic(line: str, cell: str | None = None, local_ns: Any = None) -> object:
        __tracebackhide__ = True
        return _profile(shell, line, cell, local_ns)

    magic.__doc__ = PARSER.layout().format_help()
    marked = marks.needs_local_scope(marks.no_var_expand(magic))
    if hasattr(marks, "output_can_be_silenced"):  # IPython 8.9 lacks it
        marked = marks.output_can_be_silenced(marked)
    shell.register_magic_function(marked, "line_cell", "fastlsprof")


def _profile(shell: Any, line: str, cell: str | None, local_names: dict[str, Any] | None) -> object:
    __tracebackhide__ = True  # IPython leaves such frames out of tracebacks.
    try:
        values, statement = _split(line)
        if "help" in values:
            PARSER.layout().print_help()
            return None
        source = "\n".join(filter(None, (statement, cell)))
        if not source.strip():
            raise ValueError("give a statement or a cell to profile")
        keywords, wishes = given(values, RECORDER_OPTIONS), given(values, OUTPUT_OPTIONS)
        if "sample" in keywords:  # The shell's own threads would fill the report with their waits.
            keywords.setdefault("threads", "current")
        inline = wishes.keys() <= FOR_THE_PAGE and getattr(shell, "kernel", None) is not None
        recipe, output = plan({**keywords, "tree": True} if inline else keywords, wishes)
        recorder = recipe.make()
        delivery = Delivery(
            output.path and os.path.join(os.getcwd(), os.path.expanduser(output.path))
        )
    except (ValueError, OSError) as error:
        raise UsageError(str(error)) from None

    delivery.warn(output.warning)
    code = _compile(shell, source)
    names = shell.user_ns if local_names is None else local_names
    ending = launch(recorder, (exec, (code, shell.user_global_ns, names)), with_threads=False)
    result = names.pop(RESULT, None)
    profile, idle = profile_of(recorder), _shell_threads()
    tracks = (track for track in profile.tracks if track.name not in idle)
    profile = output.trim(profile.replace(tracks, title=source.strip().partition("\n")[0]))
    if inline:
        delivery.warn(warning_about(profile, output))
        frame = FRAME.format(html.escape(encode(profile, "html", output.schema).decode()))
        text = (Output() if output.schema is None else output).produce(profile, None)
        # Consoles that are attached to a kernel take the text.
        display({"text/html": frame, "text/plain": text}, raw=True)
    else:
        delivery.deliver(profile, output)
    if ending is not None:
        raise ending
    return result


def _shell_threads() -> set[str]:
    """The names of the threads that serve the shell or the kernel, and do none of a cell's work."""
    names = set()
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        for maker in (type(thread), getattr(thread, "_target", None)):
            if str(getattr(maker, "__module__", "")).startswith(SHELL_PACKAGES):
                names.add(thread.name)
    return names


def _compile(shell: Any, source: str) -> CodeType:
    """Compile as the shell would, but so that the value of a last expression is left in RESULT."""
    source = shell.transform_cell(source)
    file = shell.compile.cache(source, shell.displayhook.prompt_count)  # for tracebacks
    module = shell.transform_ast(ast.parse(source, file))
    if module.body and isinstance(last := module.body[-1], ast.Expr):
        keep = ast.Assign([ast.Name(RESULT, ast.Store())], last.value)
        module.body[-1] = ast.fix_missing_locations(ast.copy_location(keep, last))
    code: CodeType = shell.compile(module, file, "exec")
    return code
