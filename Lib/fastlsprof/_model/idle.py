"""Leaving out the time in which threads only wait for work.

A wait is idle if a known loop made it, or a thread in which no own code led to it. Samples do not
show builtins, so waits are known by the standard library's Python functions as well.
"""

from collections.abc import Sequence
from functools import partial

from .data import ALL_IDLE, SCOPES, ProfileData
from .focus import share
from .fold import is_python, own_nodes
from .regrow import NOWHERE, Moves, regrow, require_tree
from .selection import MINE, Selection, module_of
from .symbols import BUILTIN_FILE, Symbol
from .tables import LineTable, TreeTable

_BACKGROUND = {f"threading.{name}" for name in ("_bootstrap", "_bootstrap_inner", "_shutdown")}
# These wait in a builtin, which leaves the wait in their self time unless it has a row.
_WAITING_LOOPS = {
    "concurrent.futures.thread._worker",
    *(f"multiprocessing.pool.{name}" for name in ("worker", "_handle_tasks", "_handle_results")),
    *("gunicorn.arbiter.wait_for_signals", "gunicorn.workers.sync.wait"),
}
# Whatever else a loop calls is the work that it was given.
_LOOPS = _WAITING_LOOPS | {
    "asyncio.base_events._run_once",
    "concurrent.futures.process._process_worker",
    "gunicorn.workers.gthread.wait_for_and_dispatch_events",
    "socketserver.serve_forever",
    "socketserver.handle_request",
}
_WAITS = {
    *(f"threading.{name}" for name in ("wait", "wait_for", "acquire", "join", "_shutdown")),
    *(f"multiprocessing.connection.{name}" for name in ("wait", "recv", "recv_bytes", "accept")),
    *("multiprocessing.queues.get", "multiprocessing.synchronize.wait"),
    *("queue.get", "selectors.select", "socket.accept"),
}
_BUILTIN_WAITS = (
    *("<method 'acquire' of '_thread.", "<method 'get' of '_queue.", "<method '_accept' of "),
    *("<method 'poll' of 'select.", "<method 'control' of 'select.", "<built-in method select.s"),
)
_HOUSEKEEPING = 0.01  # the most of its time that a thread which only waits spends on other things

# What a node is doing.
_WORKING, _IN_BACKGROUND, _LOOPING, _WAITING = range(4)
# An exact tree lacks the frames that were open at its start. These roots tell what they were doing.
_ABOVE = {"concurrent.futures.thread.run": _LOOPING, "threading.run": _IN_BACKGROUND}


def without_idle(profile: ProfileData) -> ProfileData:
    if profile.info.kind == SCOPES:
        raise ValueError("--no-idle cannot tell which marked regions wait")
    require_tree(profile, "--no-idle")
    busy = regrow(profile, partial(_moves, Selection(MINE, profile.info.folders)))
    left_out = share(profile.total_time - busy.total_time, profile.total_time)
    text = f"Idle waits are left out: {left_out}"
    if threads := len(profile.each_track) - len(busy.each_track):
        text += f", with {threads:,} thread{'s' * (threads > 1)} that only waited"
    return busy.noted(ALL_IDLE if profile.tracks and not busy.tracks else "idle", f"{text}.")


def _moves(selection: Selection, symbols: Sequence[Symbol], tree: TreeTable | LineTable) -> Moves:
    own = own_nodes(selection, symbols, tree)
    names = [f"{module_of(s.file, selection.folders)}.{s.plain_name}" for s in symbols]
    waits = [
        name in _WAITS or symbol.name.startswith(_BUILTIN_WAITS)
        for name, symbol in zip(names, symbols, strict=True)
    ]
    in_c = [not is_python(symbol) and symbol.file != BUILTIN_FILE for symbol in symbols]
    nodes = list(enumerate(zip(tree.parent, tree.function, strict=True)))[1:]

    roots = (names[function] for _, (parent, function) in nodes if parent == 0)
    states, idle = [max((_ABOVE.get(name, _WORKING) for name in roots), default=_WORKING)], set()
    for node, (parent, function) in nodes:
        name = names[function]
        state = _IN_BACKGROUND if name in _BACKGROUND else states[parent]
        if own[node]:
            state = _WORKING
        elif name in _LOOPS:
            state = _LOOPING
        elif state != _WORKING and (waits[function] or (in_c[function] and parent in idle)):
            state = _WAITING
        elif state == _LOOPING:
            state = _WORKING
        states.append(state)
        if state == _WAITING or (state == _LOOPING and name in _WAITING_LOOPS):
            idle.add(node)

    homes = [NOWHERE] * len(states)
    waited = sum(tree.self_time[node] for node in idle)
    if _WORKING in states[1:] or not idle or waited < (1 - _HOUSEKEEPING) * sum(tree.self_time):
        for node, (parent, _) in reversed(nodes):
            if node not in idle or homes[node] == node:
                homes[node], homes[parent] = node, parent
    return Moves(homes, tree.parent, emptied=idle)
