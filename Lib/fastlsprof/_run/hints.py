"""What the user may have meant by a name or an option, or by leaving one out."""

from __future__ import annotations

import os
import sys

from fastlsprof._core import shared_page
from fastlsprof._run.ending import before_calls_in, before_each_call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TO_SHOW = "to show a saved profile, write fastlsprof report FILE"
_MARSHALLED_DICT = b"{", b"\xfb"  # as every pstats file starts
_PYTHONS = ("python", "pythonw", "py") if os.name == "nt" else ("python",)
_PYTHON_FLAGS = "bBdEiIOPqRSuvWxX"

_FOR_TEXT = "for text, leave out the file and redirect the output"
_FOR_A_TOOL = "the other formats are .html, .speedscope.json, .folded and .pb.gz"
# Endings of names that promise something other than the pstats file that they get.
_MISLEADING = {
    (".svg", ".png", ".jpg", ".jpeg", ".gif", ".pdf"): "for a flame graph, use .html",
    (".txt", ".text"): _FOR_TEXT,
    (".csv", ".tsv"): "for CSV, add --format csv",
    (".md",): "for Markdown, add --format markdown",
    (".json",): "for JSON, add --format json; for speedscope, use .speedscope.json",
    (".speedscope",): "for speedscope, use .speedscope.json",
    (".collapsed",): "for collapsed stacks, use .folded",
    (".pprof", ".pb", ".gz"): "for pprof, use .pb.gz",
    (".dot", ".xml", ".zip", ".callgrind", ".py"): _FOR_A_TOOL,
}


def about_pstats_file(path: str) -> str:
    """A warning if *path* is a surprising name for a pstats file, or nothing."""
    for suffixes, advice in _MISLEADING.items():
        if path.lower().endswith(suffixes):
            return f"{path!r} gets a binary pstats file, whatever its name says; {advice}"
    return ""


def about_missing_script(command: list[str], *, guess: bool = True) -> str:
    """Advice for a command whose first word names no file, or nothing. It may be a mere *guess*."""
    name = command[0]
    if _names_python(name) or (name in ("run", "record") and command[1:]):
        return f"leave out {name}: fastlsprof takes its place"
    if os.path.isfile(f"{name}.py"):
        return f"did you mean {name + '.py'!r}?"
    if name in ("report", "diff"):
        return f"write {name} before its options"
    if name in ("show", "view", "open") and command[1:]:
        return _TO_SHOW
    if name.isidentifier() and guess and command[1:] and command[1].endswith(".prof"):
        return "fastlsprof report shows or merges saved profiles, and fastlsprof diff compares them"
    if name in ("help", "version"):
        return f"did you mean --{name}?"
    if name.isidentifier() and guess:
        return f"for a module, write -m {name}"
    return ""


def about_other_file(name: str, content: bytes) -> str:
    """Advice for a file that is plainly not Python source, or nothing."""
    if name.endswith(".ipynb") and content.startswith(b"{"):  # It may even parse as Python.
        return "in a notebook, write %load_ext fastlsprof, and start a cell with %%fastlsprof"
    if b"\0" not in content:
        return ""
    if content.startswith(_MARSHALLED_DICT):
        return _TO_SHOW
    if _names_python(os.path.basename(name)):
        return "to profile with that Python, install fastlsprof there and add -m fastlsprof to it"
    return ""


def about_unknown_option(option: str) -> str:
    """Advice for an option that ``python`` takes and we do not, or nothing."""
    if len(option) == 2 and option[1] in _PYTHON_FLAGS:
        return "Python's own options go first: python OPTIONS -m fastlsprof ..."
    return ""


class Workers:
    """Notices Python children, for a run without --subprocesses."""

    def __init__(self) -> None:
        self._pid, self._spawned = os.getpid(), False
        # A byte for each fork, which the child clears if it turns into another kind of program.
        self._forks: memoryview | None = None
        self._slot = self._own_slot = 0
        for name in "fork", "forkpty":
            before_each_call(os, name, self._before_fork)
        for name in "execv", "execve":
            before_each_call(os, name, self._before_exec)
        for name in "posix_spawn", "posix_spawnp":
            before_each_call(os, name, lambda _=None, argv=(), *__, **___: self._before_spawn(argv))
        if os.name == "nt":
            before_calls_in("_winapi", "CreateProcess", self._before_command_line)
        else:
            before_calls_in("_posixsubprocess", "fork_exec", self._before_spawn)

    def hint(self) -> str:
        if not self._spawned and not any(self._forks or ()):
            return ""
        return (
            "The program started other Python processes, whose work is not in this profile."
            " To record them too, add --subprocesses."
        )

    def _before_command_line(self, _: object = None, line: object = None, *__: object) -> None:
        if isinstance(line, str):
            self._before_spawn(_program_and_rest(line))

    def _before_spawn(self, argv: object = (), *_: object, **__: object) -> None:
        self._spawned = self._spawned or _is_a_worker(argv)

    def _before_fork(self, *_: object, **__: object) -> None:
        self._own_slot = 0  # what the child inherits; the first byte is never set
        if os.getpid() == self._pid:
            try:
                self._forks = self._forks or shared_page()
            except OSError:
                return
            self._own_slot = self._slot = self._slot % (len(self._forks) - 1) + 1
            self._forks[self._slot] = 1

    def _before_exec(self, path: object = None, argv: object = (), *_: Any, **__: Any) -> None:
        if self._forks and os.getpid() != self._pid and not _is_a_worker(argv):
            self._forks[self._own_slot] = 0


def is_resource_tracker(statement: str) -> bool:
    """Whether ``python -c`` with this is the helper of multiprocessing, or of a copy like loky."""
    return any(f".{kind}_tracker import main" in statement for kind in ("resource", "semaphore"))


def _is_a_worker(argv: Any) -> bool:
    if not isinstance(argv, (list, tuple)):
        return False
    try:
        words = [os.fsdecode(word) for word in argv]
    except (TypeError, ValueError):
        return False
    if words[1:2] == ["-c"] and words[2:] and os.path.basename(words[0]) == "sh":
        words = words[2].split()
    if not words or any(map(is_resource_tracker, words)):
        return False
    return words[0] == sys.executable or _names_python(os.path.basename(words[0]))


def _program_and_rest(line: str) -> list[str]:
    """Of a command line on Windows, or of the one that it hands to the shell."""
    program, _, rest = line[1:].partition('"') if line.startswith('"') else line.partition(" ")
    if (rest := rest.strip()).startswith('/c "'):
        return _program_and_rest(rest[4:-1])
    return [program, rest]


def _names_python(name: str) -> bool:
    return name.lower().removesuffix(".exe").rstrip("0123456789.t") in _PYTHONS
