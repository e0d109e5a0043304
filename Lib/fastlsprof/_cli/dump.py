"""``fastlsprof dump``: where each thread of a running process is."""

import sys
from collections.abc import Iterator
from itertools import groupby

from fastlsprof._attach.sampler import RemoteProcess, Stack
from fastlsprof._model.names import clean, has_source
from fastlsprof._os.terminal import encodable
from fastlsprof._output.sources import Sources
from fastlsprof._run.parser import HELP, Parser

from .console import StreamConsole
from .errors import errors_in_one_line, pid_among

PARSER = Parser(
    HELP,
    prog="fastlsprof dump",
    usage="fastlsprof dump PID",
    description="Print the stack of each thread of a running process, without pausing it.",
    epilog="To profile a script that is named dump, write ./dump.",
)
MAX_REPEATS = 3


@errors_in_one_line()
def main(arguments: list[str]) -> int:
    """Return the exit status."""
    try:
        pid = pid_among(PARSER.parse(arguments, mixed=True)[1])
    except ValueError as error:
        PARSER.error(str(error))

    process = RemoteProcess(pid)
    stacks, info = process.stacks()
    sources = Sources(info)
    lines = [f"{info.title}, Python {process.interpreter.version}, most recent call last"]
    for stack in stacks:
        lines += "", stack.heading, *_lines_of(stack, sources)
    lines += [line for note in info.notes for line in ("", note.text)]
    text = "".join(f"{clean(line)}\n" for line in lines)
    return StreamConsole().show(encodable(text, sys.stdout))


def _lines_of(stack: Stack, sources: Sources) -> Iterator[str]:
    """As in a traceback."""
    if not stack.frames:
        yield "  no Python frames, or none that kept still"
    for (symbol, line), same in groupby(stack.frames):
        count = len(list(same))
        for _ in range(min(count, MAX_REPEATS)):
            place = f'File "{symbol.file}", line {line}, in ' if has_source(symbol) else ""
            yield f"  {place}{symbol.name}"
            if text := sources.text_of(symbol.file).line(line).strip():
                yield f"    {text}"
        if count > MAX_REPEATS:
            yield f"  [and {count - MAX_REPEATS:,} more like the last]"
