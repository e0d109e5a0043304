"""Telling whether code that ran was compiled from a text, also where a tool has altered it."""

from __future__ import annotations

import ast
import dis
import sys
import warnings
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, repeat
from types import CodeType

from fastlsprof._model.types import Any, NamedTuple

from .loaded import nested, place_of

# The compiler adds or drops these according to line breaks and to what else the module holds.
_INCIDENTAL = {"NOP", "EXTENDED_ARG", "PUSH_NULL", "NOT_TAKEN"}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_AUTORELOAD_CLASS = "__autoreload_class__."  # IPython compiles an edited method in this class


class Step(NamedTuple):
    """An instruction, in a form that does not depend on how the compiler packed it."""

    action: tuple[str, str]  # the operation and its argument
    position: Any  # line, end line, column, end column
    offset: int
    target: int | None  # the offset that it jumps to


class Compiled:
    """A text and its code. Raises what `compile` does."""

    def __init__(self, text: str, file: str) -> None:
        self._text, self._file = text, file
        self.codes = self._compile(text)

    def _compile(self, source: str | ast.Module) -> list[CodeType]:
        with warnings.catch_warnings(action="ignore"):
            return nested(compile(source, self._file, "exec", dont_inherit=True))

    def _parse(self) -> ast.Module:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(self._text)

    @cached_property
    def _rewritten_by_pytest(self) -> list[CodeType]:
        """pytest replaces each assert, so only its own rewriter gives code to compare with."""
        if (rewriter := sys.modules.get("_pytest.assertion.rewrite")) is None:
            return []
        rewriter.rewrite_asserts(tree := self._parse(), self._text.encode())
        return self._compile(tree)

    @cached_property
    def _spans(self) -> set[tuple[Any, ...]]:
        nodes: list[Any] = [node for node in ast.walk(self._parse()) if hasattr(node, "lineno")]
        return {(n.lineno, n.end_lineno, n.col_offset, n.end_col_offset) for n in nodes}

    def is_source_of(self, ran: CodeType) -> bool:
        if ran in self.codes:
            return True
        is_test = not {"@pytest_ar", "@py_builtins"}.isdisjoint(ran.co_names)
        codes = self._rewritten_by_pytest if is_test else self.codes
        alike = [code for code in codes if place_of(code) == place_of(ran)]
        return ran in alike or any(self._is_instrumented(code, ran) for code in alike)

    def _is_instrumented(self, written: CodeType, ran: CodeType) -> bool:
        """Whether *ran* is *written* with checks put in, as by a type checker's import hook.

        Each step of *written* must be in *ran*, in order and at the same position. Each other step
        must have a position that the text still has, which code that an edit removed does not.
        """
        ours, theirs = _steps(written), _steps(ran)
        if len(theirs) <= len(ours):  # Only the code that it defines can have been instrumented.
            places = [[step.position for step in steps] for steps in (ours, theirs)]
            return places[0] == places[1] and _logic(written) == _logic(ran)
        rest = (step[:2] for step in theirs)
        spans = self._spans | {step.position for step in ours}
        return all(step[:2] in rest for step in ours) and all(
            step.position in spans or not step.position[3] for step in theirs
        )

    def reloaded_as(self, ran: CodeType) -> tuple[CodeType, dict[int, int]] | None:
        """The same function in this text, and for each of its lines the line here.

        IPython's autoreload compiles an edited function by itself, from line 1, and leaves the
        other functions with the line numbers that they had before the edit.
        """
        name = ran.co_qualname.removeprefix(_AUTORELOAD_CLASS)
        for code in sorted(self.codes, key=lambda code: code.co_qualname != ran.co_qualname):
            if f".{code.co_qualname}".endswith(f".{name}") and _logic(code) == _logic(ran):
                return code, _line_numbers(ran, code)
        return None


def _line_numbers(old: CodeType, new: CodeType) -> dict[int, int]:
    """Map the lines of one code object to those of another that has the same steps."""
    lines: dict[int, int] = {}
    pairs = list(zip(_steps(old), _steps(new), strict=True))
    for before, after in pairs:
        if (was := before.position[0]) and (line := after.position[0]):
            lines[was] = min(line, lines.get(was, line))
    bare = _bare_lines(new)
    for index, numbers in _bare_lines(old).items():
        following = pairs[min(index, len(pairs) - 1)][1].position[0] or new.co_firstlineno
        lines |= zip(numbers, chain(bare.get(index, ()), repeat(following)), strict=False)
    return lines


def _bare_lines(code: CodeType) -> dict[int, list[int]]:
    """The lines that run but have no step, such as `try:`, by the index of the step after them."""
    steps = _steps(code)
    offsets, seen = [step.offset for step in steps], {step.position[0] for step in steps}
    bare: dict[int, list[int]] = {}
    for offset, _, line in code.co_lines():
        if line and line not in seen:
            seen.add(line)
            bare.setdefault(bisect_left(offsets, offset), []).append(line)
    return bare


def _logic(code: CodeType) -> list[object]:
    """What code does, wherever its text stands."""
    steps = _steps(code)
    offsets = [step.offset for step in steps]
    handlers = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    return [
        *((s.action, s.target and bisect_left(offsets, s.target)) for s in steps),
        *([bisect_left(offsets, offset) for offset in handler[:3]] for handler in handlers),
    ]


def _steps(code: CodeType) -> list[Step]:
    return [step for each in dis.get_instructions(code) for step in _steps_of(each)]


def _steps_of(instruction: dis.Instruction) -> Iterator[Step]:
    name, value, offset = instruction.opname, instruction.argval, instruction.offset
    position = tuple(instruction.positions or (None,) * 4)
    if "_FAST" in name:  # One instruction may stand for two, and has the position of the first.
        verbs = [word for word in name.split("_") if word in ("LOAD", "STORE", "DELETE")]
        for verb, local in zip(verbs, value if type(value) is tuple else [value], strict=False):
            yield Step((verb, local), (position[0], None, None, None), offset, None)
    elif instruction.opcode in _JUMPS:
        yield Step((name, ""), position, offset, value)
    elif name not in _INCIDENTAL:
        value = value.co_name if type(value) is CodeType else value
        value = sorted(map(repr, value)) if type(value) is frozenset else value
        yield Step((name.replace("LOAD_METHOD", "LOAD_ATTR"), _text(value)), position, offset, None)


def _text(value: object) -> str:
    return hex(value) if type(value) is int else repr(value)  # repr() refuses a very long number
