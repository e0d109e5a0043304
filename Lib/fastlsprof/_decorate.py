"""A scope as a decorator. The result is the same kind of function as the one decorated."""

from __future__ import annotations

import functools
import os
from types import FunctionType

from ._core import ScopedFunction, scope

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncGenerator, Callable, Generator
    from typing import Any

    Function = Callable[..., Any]

# As in inspect, which is slow to import.
CO_GENERATOR, CO_COROUTINE, CO_ITERABLE_COROUTINE, CO_ASYNC_GENERATOR = 0x20, 0x80, 0x100, 0x200


def decorate(region: scope, function: Any) -> Any:
    if os.environ.get("FASTLSPROF_NO_SCOPES", "") not in ("", "0"):
        return function
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(decorate(region, function.__func__))
    if isinstance(function, type) or not callable(function):
        raise TypeError(f"a scope can decorate a function, but not {function!r}")
    inner = function
    while isinstance(inner, functools.partial):
        inner = inner.func
    flags = getattr(getattr(inner, "__code__", None), "co_flags", 0)
    if flags & CO_COROUTINE:
        wrapper = _around_coroutine(region, function)
    elif flags & CO_ASYNC_GENERATOR:
        wrapper = _around_async_generator(region, function)
    elif flags & CO_GENERATOR:
        wrapper = _around_generator(region, function)
        assert isinstance(wrapper, FunctionType)
        awaitable = wrapper.__code__.co_flags | flags & CO_ITERABLE_COROUTINE
        wrapper.__code__ = wrapper.__code__.replace(co_flags=awaitable)
    else:
        wrapper = ScopedFunction(region, function)
    return functools.update_wrapper(wrapper, function)


def _around_coroutine(region: scope, function: Function) -> Function:
    async def scoped(*args: Any, **kwargs: Any) -> Any:
        with region:
            return await function(*args, **kwargs)

    return scoped


# While a generator is at a yield, its consumer runs on the same stack. So its scope is open only in
# between, and the whole run counts as one call.


def _around_generator(region: scope, function: Function) -> Function:
    def scoped(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = function(*args, **kwargs)
        step, argument = generator.send, None
        with region:
            while True:
                try:
                    item = step(argument)
                except StopIteration as end:
                    return end.value
                paused = region._pause()
                try:
                    step, argument = generator.send, (yield item)
                except BaseException as error:
                    step, argument = generator.throw, error
                region._resume(paused)

    return scoped


def _around_async_generator(region: scope, function: Function) -> Function:
    async def scoped(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        step, argument = generator.asend, None
        with region:
            while True:
                try:
                    item = await step(argument)
                except StopAsyncIteration:
                    return
                paused = region._pause()
                try:
                    step, argument = generator.asend, (yield item)
                except BaseException as error:
                    step, argument = generator.athrow, error
                region._resume(paused)

    return scoped
