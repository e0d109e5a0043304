"""What a reused scope costs, against an empty `with` on a lock that nobody else wants."""

import threading
from contextlib import nullcontext
from functools import partial
from itertools import repeat

from fastlsprof import Scopes, scope

from ..pairing import Estimate, Pair, seconds, slowdown
from ..report import Table, Target

BLOCKS = 500_000
STATES = {"nothing records": (nullcontext, 1.2), "recording": (Scopes, 2.5)}


def empty_blocks(manager):
    for _ in repeat(None, BLOCKS):
        with manager:
            pass


def nanoseconds(manager):
    empty_blocks(manager)  # The interpreter specialises the loop afresh for each type.
    return seconds(partial(empty_blocks, manager)) / BLOCKS * 1e9


def run(options):
    rows, targets = [], []
    for state, (recorder, limit) in STATES.items():
        with recorder():
            pairs = [
                Pair(nanoseconds(threading.Lock()), nanoseconds(scope("block")))
                for _ in range(options.pairs)
            ]
        ratio = slowdown(pairs)
        rows.append([state, *map(Estimate.of, zip(*pairs, strict=True)), ratio])
        claim = f"a scope costs at most {limit} times a lock while {state}"
        targets.append(Target(claim, f"{ratio:.2f} times", met=ratio.median <= limit))
    yield Table(
        "An empty block, with its loop", ["state", "lock (ns)", "scope (ns)", "ratio"], rows
    )
    yield from targets
