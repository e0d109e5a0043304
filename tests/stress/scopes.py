"""Threads and tasks mark scopes, well and badly, while the recorder is read, cleared and forked."""

import asyncio
import os
import random
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

from fastlsprof import Scopes, scope

from . import scaled
from ._invariants import check_recording

REGIONS = [scope(name) for name in "abcde"]


@REGIONS[0]
def steps():
    with REGIONS[1]:
        yield from range(3)


async def mark(chance):
    generator = steps()
    for _ in range(50):
        with chance.choice(REGIONS) as region:
            next(generator, None)
            region.switch(chance.choice("xy"))
            chance.choice([region.__enter__, chance.choice(REGIONS).__exit__, int, int])()
            await asyncio.sleep(0)


async def tasks(chance):
    await asyncio.gather(mark(chance), mark(chance))


def fork(scopes):
    if (child := os.fork()) == 0:
        status = 1
        try:
            check_recording(scopes.recording())
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def run(seed, length):
    chance, rounds = random.Random(seed), scaled(300, length)
    sys.setswitchinterval(1e-5)
    warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
    scopes = Scopes()
    controls = [scopes.enable, scopes.enable, scopes.disable, scopes.clear]
    for _ in range(rounds):
        with scopes, ThreadPoolExecutor(3) as pool:
            work = [
                pool.submit(asyncio.run, tasks(random.Random(chance.random()))) for _ in range(3)
            ]
            for _ in range(5):
                chance.choice(controls)()
                check_recording(scopes.recording())
            fork(scopes)
        for each in work:
            each.result()
    return f"{rounds} rounds of 3 threads"
