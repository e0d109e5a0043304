"""Top-level await in a magic, which IPython calls as a plain function inside the running loop."""

import ast
import asyncio
import re
from collections.abc import Callable, Coroutine
from contextvars import copy_context
from inspect import CO_COROUTINE
from typing import Any, TypeVar

T = TypeVar("T")

# What IPython has made of the magic, by the time that `with_awaits` sees it.
_CALL = re.compile(r"get_ipython\(\)\.run_(?:line|cell)_magic\('fastlsprof', (.*)\)$")
_AWAITED = "await get_ipython().find_line_magic('fastlsprof').awaited(locals(), {})"


def awaits(shell: Any, source: str) -> bool:
    """Whether code awaits outside any function. May raise SyntaxError."""
    if not shell.autoawait or not re.search(r"\b(await|async)\b", source):
        return False
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    code = compile(shell.transform_cell(source), "<cell>", "exec", flags, dont_inherit=True)
    return bool(code.co_flags & CO_COROUTINE)


def with_awaits(lines: list[str], needs_it: Callable[..., bool]) -> list[str]:
    """Await each magic that *needs_it*, going by its arguments. The shell then awaits the cell."""

    def rewrite(call: re.Match[str]) -> str:
        try:
            needed = needs_it(*ast.literal_eval(f"[{call[1]}]"))
        except (SyntaxError, TypeError, ValueError):
            needed = False  # The magic says what is wrong.
        return _AWAITED.format(call[1]) if needed else call[0]

    return [_CALL.sub(rewrite, line) for line in lines]


async def in_own_task(coroutine: Coroutine[Any, Any, T]) -> T:
    """Keep the shell's frames, which each resumption would go through, out of the profile."""
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:  # as after %autoawait trio
        return await coroutine
    context = copy_context()
    try:
        return await loop.create_task(coroutine, name="cell", context=context)
    finally:
        for variable, value in context.items():  # What the code has set is the cell's.
            variable.set(value)
