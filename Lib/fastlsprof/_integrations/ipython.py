"""The %fastlsprof and %%fastlsprof magics."""

import ast
import os
import re
import threading
from collections.abc import Callable
from functools import partial
from inspect import CO_COROUTINE
from types import CodeType
from typing import Any, TypeVar

from IPython.core import magic as marks
from IPython.core.error import UsageError
from IPython.display import display

from fastlsprof._formats import encode
from fastlsprof._integrations.awaiting import awaits, in_own_task, with_awaits
from fastlsprof._model.data import ProfileData
from fastlsprof._readout.typed import note_cell
from fastlsprof._recording import Recording
from fastlsprof._reports.notebook import framed
from fastlsprof._run.delivery import Delivery, warning_about
from fastlsprof._run.options import OUTPUT_OPTIONS, RECORDER_OPTIONS, TRIMMING_OPTIONS
from fastlsprof._run.parser import Option, Parser, given
from fastlsprof._run.plan import Output, plan, profile_of
from fastlsprof._run.target import launch, launch_awaiting

T = TypeVar("T")

PARSER = Parser(
    *OUTPUT_OPTIONS,
    *RECORDER_OPTIONS,
    Option("-r", "return the Recording, in place of the code's value", key="returns"),
    Option("-h --help", "show this help"),
    usage="%fastlsprof [options] statement\n%%fastlsprof [options]",
    description="""\
Profile a statement or a cell. A notebook shows the interactive page, unless an
option asks for text or a file; a terminal shows text.""",
)
CANNOT_AWAIT = (
    "to await here, write the magic in a cell, and run %load_ext fastlsprof in an earlier one"
)
FOR_THE_PAGE = {"schema", "no_source", *(option.key for option in TRIMMING_OPTIONS)}
NOT_WITH_CONTEXT = {"threads", "clock", "compensate", "native", "native_all", "scopes"}
SHELL_PACKAGES = "IPython.", "ipykernel.", "debugpy.", "_pydev", "google.colab."
RESULT = "_fastlsprof_result"
WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")
QUOTED = re.compile(r"""(["'])(.*?)\1""")


def _split(line: str, cell: str | None = None) -> tuple[dict[str, Any], str]:
    """Read the leading options, and return them with the code, untouched."""
    words = list(WORD.finditer(line))
    values, rest = PARSER.parse((w[0] for w in words), unquote=lambda w: QUOTED.sub(r"\2", w))
    statement = line[words[-len(rest)].start() :].rstrip() if rest else ""
    return values, "\n".join(filter(None, (statement, cell)))


def register(shell: Any) -> None:
    def magic(line: str, cell: str | None = None, local_ns: Any = None) -> object:
        __tracebackhide__ = True  # IPython leaves such frames out of tracebacks.
        if "help" in _checked(_split, line)[0]:
            print(PARSER.help(), end="")
            return None
        run = _checked(_Run, shell, line, cell, local_ns)
        if run.code.co_flags & CO_COROUTINE:
            raise UsageError(CANNOT_AWAIT)
        return run.finish(launch(run.recorder, (exec, run.arguments), with_threads=False))

    async def awaited(local_ns: Any, line: str, cell: str | None = None) -> object:
        __tracebackhide__ = True
        run = _checked(_Run, shell, line, cell, local_ns)
        ending = await in_own_task(launch_awaiting(run.recorder, eval(*run.arguments)))
        result = run.finish(ending)
        return None if (cell or line).rstrip().endswith(";") else result

    def needs_await(line: str, cell: str | None = None) -> bool:
        values, source = _split(line, cell)
        return "help" not in values and awaits(shell, source)

    magic.__doc__ = PARSER.help()
    vars(magic)["awaited"] = awaited
    marked = marks.needs_local_scope(marks.no_var_expand(magic))
    if hasattr(marks, "output_can_be_silenced"):  # IPython 8.9 lacks it
        marked = marks.output_can_be_silenced(marked)
    shell.register_magic_function(marked, "line_cell", "fastlsprof")
    shell.input_transformers_post.append(partial(with_awaits, needs_it=needs_await))


def _checked(step: Callable[..., T], *arguments: object) -> T:
    __tracebackhide__ = True
    try:
        return step(*arguments)
    except (ValueError, OSError) as error:
        raise UsageError(str(error)) from None


class _Run:
    """One use of the magic: what comes before its code runs, and after."""

    def __init__(self, shell: Any, line: str, cell: str | None, local_names: Any) -> None:
        __tracebackhide__ = True
        values, source = _split(line, cell)
        if not source.strip():
            raise ValueError("give a statement or a cell to profile")
        self._title, self._returns = source.strip().partition("\n")[0], "returns" in values
        keywords, wishes = given(values, RECORDER_OPTIONS), given(values, OUTPUT_OPTIONS)
        self.code = _compile(shell, source, below_magic=source == cell)
        follows = self.code.co_flags & CO_COROUTINE and not keywords.keys() & NOT_WITH_CONTEXT
        if "sample" in keywords and not follows:
            keywords.setdefault("threads", "current")  # The shell's threads only wait.
        self._has_wishes = bool(wishes.keys() - FOR_THE_PAGE)
        self._inline = not self._has_wishes and getattr(shell, "kernel", None) is not None
        if self._inline or (self._returns and not self._has_wishes):
            keywords["tree"] = True
        recipe, self._output = plan(keywords, wishes)
        if follows:  # The kernel goes on with its own work during a wait.
            recipe.keywords["context"] = True
        self.recorder = recipe.make()
        path = self._output.path
        self._delivery = Delivery(path and os.path.join(os.getcwd(), os.path.expanduser(path)))
        self._delivery.warn(self._output.warning)
        self._names = shell.user_ns if local_names is None else local_names
        self.arguments = self.code, shell.user_global_ns, self._names

    def finish(self, ending: BaseException | None) -> object:
        __tracebackhide__ = True
        result = self._names.pop(RESULT, None)
        profile, idle = profile_of(self.recorder), _shell_threads()
        tracks = (track for track in profile.tracks if track.name not in idle)
        profile = self._output.trim(profile.replace(tracks, title=self._title))
        if self._has_wishes or ending is not None or not self._returns:  # or it shows itself
            self._show(profile)
        if ending is not None:
            raise ending
        return Recording(profile) if self._returns else result

    def _show(self, profile: ProfileData) -> None:
        output = self._output
        if not self._inline:
            self._delivery.deliver(profile, output)
            return
        self._delivery.warn(warning_about(profile, output))
        frame = framed(encode(profile, "html", output.schema))
        text = (Output() if output.schema is None else output).produce(profile, None)
        # Consoles that are attached to a kernel take the text.
        display({"text/html": frame, "text/plain": text}, raw=True)


def _shell_threads() -> set[str]:
    """The names of the threads that serve the shell or the kernel, and do none of a cell's work."""
    names = set()
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        for maker in (type(thread), getattr(thread, "_target", None)):
            if str(getattr(maker, "__module__", "")).startswith(SHELL_PACKAGES):
                names.add(thread.name)
    return names


def _compile(shell: Any, source: str, *, below_magic: bool) -> CodeType:
    """Compile as the shell would, but so that the value of a last expression is left in RESULT."""
    __tracebackhide__ = True
    code = shell.transform_cell(source)
    if below_magic:  # Lines keep the numbers that they have in the cell.
        blank = source[: len(source) - len(source.lstrip())].count("\n")  # which the shell drops
        code = "# %%fastlsprof\n" + "\n" * blank + code
    file = shell.compile.cache(code, shell.displayhook.prompt_count)  # for tracebacks
    note_cell(file, shell.displayhook.prompt_count)
    module = shell.transform_ast(ast.parse(code, file))
    if module.body and isinstance(last := module.body[-1], ast.Expr):
        keep = ast.Assign([ast.Name(RESULT, ast.Store())], last.value)
        module.body[-1] = ast.fix_missing_locations(ast.copy_location(keep, last))
    with shell.compile.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if shell.autoawait else 0):
        compiled: CodeType = shell.compile(module, file, "exec")
    return compiled
