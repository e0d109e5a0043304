"""What recording costs a real program beyond the price of its calls in a small loop.

The calibration measures each price. How often it is paid is estimated from bytecode and the tree.
"""

import builtins
import math
from collections.abc import Iterator, Mapping, Sequence
from opcode import opname
from types import CodeType
from typing import NamedTuple

from fastlsprof._analysis.overhead import Cost
from fastlsprof._model.columns import add_up, number, take, totals
from fastlsprof._model.tables import TreeTable

from .loops import WIDTH

RESUMABLE = 0x20 | 0x80 | 0x200  # the flags of generators, coroutines and asynchronous generators
NEAR = 256  # an event's offset or line is an int, which has to be allocated beyond this
NARROW = 4  # a turn of the calibration's small loops makes fewer calls than this

_CALLS = {"CALL", "CALL_KW", "CALL_FUNCTION_EX"}
_EXITS = {"RETURN_VALUE", "RETURN_CONST", "YIELD_VALUE"}
_DEAD_ENDS = {"RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"}
_CLASSES = {
    name for name, value in vars(builtins).items() if type(value) is type and name.islower()
}


class Sites(NamedTuple):
    """What one call of a function is expected to come across."""

    classes: float = 0.0  # calls such as type(x), which raise events but have no row
    supers: float = 0.0
    far_calls: float = 0.0  # this and the next: the share that lies beyond NEAR
    far_exits: float = 0.0


def surcharges(tree: TreeTable, codes: Sequence[object], costs: Mapping[str, Cost]) -> list[float]:
    """The seconds that the surcharges add to each node's self time."""
    added = [0.0] * len(tree.parent)
    of_class, of_super, far, wide = (sum(costs[kind]) for kind in ("class", "super", "far", "wide"))
    if not (of_class or of_super or far or wide):
        return added
    sites = [sites_of(code) if isinstance(code, CodeType) else Sites() for code in codes]
    for node, (parent, function, calls, width) in enumerate(
        zip(tree.parent, tree.function, tree.count, widths(tree), strict=True)
    ):
        if function < 0:
            continue
        own, caller = sites[function], tree.function[parent]
        far_call = far * sites[caller].far_calls if caller >= 0 else 0.0
        # The end of a call to C is an event at the call's own offset.
        far_exit = far * own.far_exits if isinstance(codes[function], CodeType) else far_call
        unlisted = own.classes * of_class + own.supers * of_super
        added[node] += calls * (unlisted + far_exit + width * wide / 2)
        added[parent] += calls * (far_call + width * wide / 2)
    return added


def widths(tree: TreeTable) -> list[float]:
    """For each node, from 0 if it recurs as in a small loop, to 1 if as seldom as in the wide one.

    That goes by how many other calls come between two of its own.
    """
    counts = tree.count
    below, found = totals(tree.parent, counts), [1.0]
    for parent, calls in zip(tree.parent[1:], counts[1:], strict=True):
        in_a_loop = _width(below[parent], calls)
        firsts = min(1.0, max(1, counts[parent]) / max(1, calls))  # as seldom as the parent
        found.append(max(in_a_loop, firsts * found[parent] + (1 - firsts) * in_a_loop))
    # The same call on another path, as under recursion, keeps the code just as warm.
    pairs, distinct = number(take(tree.function, tree.parent), tree.function)
    most = [_width(below[0], calls) for calls in add_up(counts, pairs, len(distinct))]
    return [min(width, most[pair]) for width, pair in zip(found, pairs, strict=True)]


def _width(all_calls: int, own_calls: int) -> float:
    gap = max(NARROW, all_calls / max(1, own_calls))
    return min(1.0, math.log(gap / NARROW, WIDTH / NARROW))


def sites_of(code: CodeType) -> Sites:
    classes = supers = 0.0
    calls, exits = [0.0, 0.0], [0.0, 0.0]
    for offset, name, argument, chance in _reachable(code):
        if name in _CALLS or name in _EXITS:
            (calls if name in _CALLS else exits)[offset > NEAR] += chance
        elif name == "LOAD_SUPER_ATTR":
            supers += chance
        elif name == "LOAD_GLOBAL" and argument & 1 and code.co_names[argument >> 1] in _CLASSES:
            classes += chance  # the low bit says that it is about to be called
    if code.co_flags & RESUMABLE:  # its calls are resumes, each of which runs only a part
        classes = supers = 0.0
    return Sites(classes, supers, *(far and far / (near + far) for near, far in (calls, exits)))


def _reachable(code: CodeType) -> Iterator[tuple[int, str, int, float]]:
    """Offset, name, argument and the chance of each instruction, if branches go either way alike,
    loops turn once, and nothing is raised."""
    data = code.co_code
    offsets = [offset for offset in range(0, len(data), 2) if data[offset]]  # 0 is a cache
    jumps: dict[int, float] = {}
    chance, extension = 1.0, 0
    for offset, following in zip(offsets, [*offsets[1:], len(data)], strict=True):
        name, argument = opname[data[offset]], extension | data[offset + 1]
        extension = argument << 8 if name == "EXTENDED_ARG" else 0
        chance = min(1.0, chance + jumps.get(offset, 0.0))
        if not chance:
            continue
        yield offset, name, argument, chance
        if name.startswith("POP_JUMP_IF"):
            chance /= 2
        if name.startswith(("POP_JUMP_IF", "JUMP_FORWARD", "FOR_ITER", "SEND")):
            target = following + 2 * argument
            jumps[target] = jumps.get(target, 0.0) + chance
        if name.startswith("JUMP") or name in _DEAD_ENDS:
            chance = 0.0
