"""The %fastlsprof and %%fastlsprof magics."""

import ast
import html
import os
import re
import sys
from optparse import OptionParser, Values
from types import CodeType
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.core.magic import needs_local_scope, no_var_expand, output_can_be_silenced
from IPython.display import display

from fastlsprof._files import check_writable, write_atomically
from fastlsprof._formats import encode
from fastlsprof._recording import Recording
from fastlsprof._run.options import (
    OUTPUT_OPTIONS,
    RECORDER_OPTIONS,
    Output,
    add_options,
    given,
    plan_run,
    titled,
)
from fastlsprof._run.recipe import recording_of
from fastlsprof._run.sampling import warning_about
from fastlsprof._run.target import launch

USAGE = """%fastlsprof [options] statement
       %%fastlsprof [options]"""
DESCRIPTION = (
    "Profile a statement or a cell. A notebook shows the interactive page, unless an option asks "
    "for text or a file; a terminal shows text."
)
# Without allow-same-origin, the page's script cannot reach the notebook.
FRAME = (
    '<iframe title="fastlsprof" sandbox="allow-scripts" '
    'style="width: 100%; height: 640px; border: 0" srcdoc="{}"></iframe>'
)
RESULT = "_fastlsprof_result"
WORD = re.compile(r"""((?:"[^"]*"|'[^']*'|\S)*)\s*""")
QUOTED = re.compile(r"""(["'])(.*?)\1""")


class _Parser(OptionParser):
    def __init__(self) -> None:
        super().__init__(USAGE, description=DESCRIPTION, add_help_option=False)
        self.add_option("-h", "--help", action="store_true", help="show this text")
        add_options(self, OUTPUT_OPTIONS)
        add_options(self, RECORDER_OPTIONS)

    def error(self, msg: str) -> NoReturn:
        raise ValueError(msg)

    def split(self, line: str) -> tuple[Values, str]:
        """Read the leading options, and return them with the rest of the line, untouched."""
        words: list[str] = []
        rest, wants_value = line.strip(), False
        while rest and (wants_value or rest.startswith("-")):
            match = WORD.match(rest)
            assert match is not None
            word, rest = QUOTED.sub(r"\2", match[1]), rest[match.end() :]
            if word == "--":
                break
            words.append(word)
            wants_value = not wants_value and self._takes_value(word)
        return self.parse_args(words)[0], rest

    def _takes_value(self, word: str) -> bool:
        """A long option may be shortened. If that is ambiguous, parsing says so."""
        if option := self.get_option(word):
            return option.takes_value()
        return any(o.takes_value() for flag, o in self._long_opt.items() if flag.startswith(word))


def register(shell: Any) -> None:
    def magic(line: str, cell: str | None = None, local_ns: Any = None) -> object:
        __tracebackhide__ = True
        return _profile(shell, line, cell, local_ns)

    magic.__doc__ = _Parser().format_help()
    marked = needs_local_scope(no_var_expand(output_can_be_silenced(magic)))
    shell.register_magic_function(marked, "line_cell", "fastlsprof")


def _profile(shell: Any, line: str, cell: str | None, local_names: dict[str, Any] | None) -> object:
    __tracebackhide__ = True  # IPython leaves such frames out of tracebacks.
    parser = _Parser()
    try:
        values, statement = parser.split(line)
        if values.help:
            parser.print_help()
            return None
        source = "\n".join(filter(None, (statement, cell)))
        if not source.strip():
            raise ValueError("give a statement or a cell to profile")
        keywords, wishes = given(values, RECORDER_OPTIONS), given(values, OUTPUT_OPTIONS)
        if "sample" in keywords:  # The shell's own threads would fill the report with their waits.
            keywords.setdefault("threads", "current")
        inline = wishes.keys() <= {"schema"} and getattr(shell, "kernel", None) is not None
        recorder, output = plan_run({**keywords, "tree": True} if inline else keywords, wishes)
        if output.path is not None:
            # The code may change directory.
            output.path = os.path.join(os.getcwd(), os.path.expanduser(output.path))
            check_writable(output.path)
    except ValueError as error:
        raise UsageError(str(error)) from None
    except OSError as error:
        raise UsageError(f"cannot write {error.filename!r}: {error.strerror}") from None

    if output.warning:
        print(f"fastlsprof: warning: {output.warning}", file=sys.stderr)
    code = _compile(shell, source)
    names = shell.user_ns if local_names is None else local_names
    ending = launch(recorder, (exec, (code, shell.user_global_ns, names)), with_threads=False)
    result = names.pop(RESULT, None)
    title = source.strip().partition("\n")[0]
    _show(titled(recording_of(recorder), title), output, inline)
    if ending is not None:
        raise ending
    return result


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


def _show(recording: Recording, output: Output, inline: bool) -> None:
    can_be_empty = recording._info.interval or recording._info.marked
    if can_be_empty and (warning := warning_about(recording, shown=not output.path)):
        print(f"fastlsprof: warning: {warning}", file=sys.stderr)
    if inline:
        frame = FRAME.format(html.escape(encode(recording, "html", output.schema).decode()))
        text = (Output() if output.schema is None else output).render(recording, None)
        # Consoles that are attached to a kernel take the text.
        display({"text/html": frame, "text/plain": text}, raw=True)
    elif output.path is None:
        print(output.render(recording, sys.stdout), end="")
    else:
        try:
            write_atomically(output.path, output.encode(recording))
        except OSError as error:  # Raising would hide the code's own result or exception.
            print(f"fastlsprof: cannot write {output.path!r}: {error.strerror}", file=sys.stderr)
        else:
            print(f"Profile written to {output.path!r}.")
