"""Rounds of samples on request. No other test code reaches into a Sampler's private parts.

A child process gets a copy of this file, so it imports neither fastlsprof nor the other support.
"""

import sys


def engine_of(sampler):
    """The _core.Sampler behind a Sampler. Samplers with context=True may share one."""
    backend = sampler._backend
    return backend._shared.engine if hasattr(backend, "_shared") else backend._engine


def _registry():
    module = sys.modules.get("fastlsprof._recorders.thread_sampler")
    return module and module.registry


def running_engines():
    registry = _registry()
    return [backend._engine for backend in list(registry.samplers)] if registry else []


def registry_lock():
    """The lock that enable() and disable() take."""
    return _registry().lock


def late_samples(sampler):
    return engine_of(sampler).export()[4]


def on_request(sampler, timer=False):
    """Give a new Sampler the method sample_now(), which is in C and so adds no frame."""
    engine = engine_of(sampler)
    if not timer:
        engine.disable_timer()
    sampler.sample_now = engine.sample_now
    return sampler


def sample_now():
    """Take one round with each running sampler, for a program that has none at hand."""
    for engine in running_engines():
        engine.sample_now()


async def sample_while_suspended():
    """Like sample_now(), while the calling asyncio task waits."""
    import asyncio
    import contextvars

    loop = asyncio.get_running_loop()
    done = loop.create_future()
    loop.call_soon(lambda: done.set_result(sample_now()), context=contextvars.Context())
    await done


def stop_timers():
    """Leave each running sampler empty, and taking samples only on request."""
    for engine in running_engines():
        engine.stop()
        engine.disable_timer()
        engine.clear()
        engine.start()
