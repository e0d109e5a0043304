"""A scope as a decorator. The result is the same kind of function as the one decorated."""

from __future__ import annotations

import functools
import os
import sys
from types import FunctionType

from fastlsprof import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncGenerator, Callable, Generator
    from typing import Any

    Function = Callable[..., Any]

# As in inspect, which is slow to import.
CO_GENERATOR, CO_COROUTINE, CO_ITERABLE_COROUTINE, CO_ASYNC_GENERATOR = 0x20, 0x80, 0x100, 0x200


def decorate(scope: _core.scope, function: Any) -> Any:
    if os.environ.get("FASTLSPROF_NO_SCOPES", "") not in ("", "0"):
        return function
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(decorate(scope, function.__func__))
    if isinstance(function, type) or not callable(function):
        raise TypeError(f"a scope can decorate a function, but not {function!r}")
    inner = function
    while isinstance(inner, functools.partial):
        inner = inner.func
    flags = getattr(getattr(inner, "__code__", None), "co_flags", 0)
    if flags & CO_COROUTINE:
        wrapper = _around_coroutine(scope, function)
    elif flags & CO_ASYNC_GENERATOR:
        wrapper = _around_async_generator(scope, function)
    elif flags & CO_GENERATOR:
        wrapper = _around_generator(scope, function)
        assert isinstance(wrapper, FunctionType)
        awaitable = wrapper.__code__.co_flags | flags & CO_ITERABLE_COROUTINE
        wrapper.__code__ = wrapper.__code__.replace(co_flags=awaitable)
    else:
        wrapper = _core.ScopedFunction(scope, function)
    return functools.update_wrapper(wrapper, function)


def _around_coroutine(scope: _core.scope, function: Function) -> Function:
    async def scoped(*args: Any, **kwargs: Any) -> Any:
        with scope:
            return await function(*args, **kwargs)

    return scoped


# While a generator is at a yield, its consumer runs on the same stack. So its scope is open only in
# between, and the whole run counts as one call. The wrapper keeps no item, argument or exception
# alive for longer than the generator itself would.


def _around_generator(scope: _core.scope, function: Function) -> Function:
    def scoped(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = function(*args, **kwargs)
        del args, kwargs
        step, passing = generator.send, list[object]([None])
        with scope:
            while True:
                try:
                    passing.append(step(passing.pop()))
                except StopIteration as end:
                    return end.value
                paused = scope._pause()
                try:
                    passing.append((yield passing.pop()))
                    step = generator.send
                except BaseException as error:
                    passing.append(_as_thrown(error))
                    step = generator.throw
                scope._resume(paused)

    return scoped


def _around_async_generator(scope: _core.scope, function: Function) -> Function:
    async def scoped(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        del args, kwargs
        passing = [_first_step(generator)]
        with scope:
            while True:
                try:
                    passing.append(await passing.pop())
                except StopAsyncIteration:
                    return
                paused = scope._pause()
                try:
                    passing.append(generator.asend((yield passing.pop())))
                except BaseException as error:
                    passing.append(generator.athrow(_as_thrown(error)))
                scope._resume(paused)

    return scoped


def _as_thrown(error: BaseException) -> BaseException:
    """Drop the wrapper's line, so that the traceback ends in the generator."""
    return error.with_traceback(error.__traceback__.tb_next if error.__traceback__ else None)


def _first_step(generator: AsyncGenerator[Any, Any]) -> Any:
    """Keep the event loop from adopting the generator, or it would close it beside its wrapper."""
    hooks = sys.get_asyncgen_hooks()
    try:
        sys.set_asyncgen_hooks(None, lambda _: None)
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
