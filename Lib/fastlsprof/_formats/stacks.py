"""Call trees as lists of whole stacks, which is what the formats of other tools hold.

Each stack repeats its ancestors, so their size is not linear in the tree's. What goes past a limit
is folded into a frame that says so, and the times still add up.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from fastlsprof._model.data import SAMPLED, Folder, Info
from fastlsprof._model.symbols import OVERHEAD, TRUNCATED_SYMBOL, Symbol
from fastlsprof._model.tables import ROOT, TRUNCATED, Track, TreeTable
from fastlsprof._model.trees import self_samples, tree_of_lines
from fastlsprof._reports.measures import why_no_tree
from fastlsprof._reports.names import clean, display_name, has_source, region_tag

MAX_DEPTH = 1000
MAX_PATHS = 100_000
MAX_FRAMES = 4_000_000  # in all paths together


class Frame(NamedTuple):
    name: str  # cleaned, as the file is
    file: str = ""
    line: int = 0
    twin: str = ""  # such as " #2", for a function whose name and place another one has
    running: int = 0  # the line that was sampled, where stacks are by line

    @property
    def label(self) -> str:
        return self.name + self.twin + (f" ({self.file}:{self.line})" if self.file else "")


class Stack(NamedTuple):
    frames: tuple[int, ...]  # outermost first
    calls: int  # or the samples that ended here
    nanoseconds: int  # self time


class Stacks(NamedTuple):
    frames: list[Frame]  # only those that are used
    threads: list[list[Stack]]  # for each track, depth first
    notes: list[str]  # what was left out


_OVERHEAD = Frame(OVERHEAD.name)
_TRUNCATED = Frame(TRUNCATED_SYMBOL.name)
_TOO_DEEP = Frame(f"<pruned: deeper than {MAX_DEPTH} frames>")
_TOO_LIGHT = Frame("<pruned: light paths>")


def stacks_of(
    tracks: Sequence[Track],
    info: Info,
    budget: int = MAX_FRAMES,
    cost: Callable[[Frame], int] = lambda _: 1,
    *,
    lines: bool = False,
) -> Stacks:
    """Keep the heaviest paths, as many as the *cost* of all their frames fits in *budget*."""
    if not (tracks or info.kind == SAMPLED):
        raise ValueError(why_no_tree(info))
    frames = _frames(tracks, info.folders)
    trees = []
    for track in tracks:
        if (table := track.tree) is None:
            raise ValueError(why_no_tree(info))
        listed = [frames[symbol.identity] for symbol in track.functions.symbol]
        if lines and track.lines is not None:
            places, table = tree_of_lines(track.lines)
            listed = [listed[row]._replace(running=max(line, 0)) for row, line in places]
        if info.kind == SAMPLED:
            table = table._replace(calls=self_samples(table))
        trees.append(_Tree(table, dict(enumerate(listed)) | {TRUNCATED: _TRUNCATED}, cost))
    _keep_heaviest(trees, budget)

    used: dict[Frame, int] = {}
    threads = [list(tree.stacks(used)) for tree in trees]
    notes = []
    if _TOO_DEEP in used:
        notes.append(f"Frames below a depth of {MAX_DEPTH:,} are under {_TOO_DEEP.name}.")
    if _TOO_LIGHT in used:
        kept = sum(tree.kept.count(True) for tree in trees)
        paths = sum(len(tree.kept) - 1 for tree in trees)
        notes.append(
            f"The heaviest {kept:,} of {paths:,} paths are kept; others are under <pruned: ...>."
        )
    return Stacks(list(used), threads, notes)


def _frames(tracks: Sequence[Track], folders: Sequence[Folder]) -> dict[Hashable, Frame]:
    symbols = {symbol.identity: symbol for track in tracks for symbol in track.functions.symbol}
    taken = Counter[Frame]()
    frames = {}
    for identity, symbol in symbols.items():
        frame = _frame(symbol, folders)
        taken[frame] += 1
        frames[identity] = frame._replace(twin=f" #{taken[frame]}") if taken[frame] > 1 else frame
    return frames


def _frame(symbol: Symbol, folders: Sequence[Folder]) -> Frame:
    name = display_name(symbol, folders) or "<unnamed>"
    if not has_source(symbol):
        return Frame(f"{name} {tag}" if (tag := region_tag(symbol)) else name)
    return Frame(name, clean(symbol.file), max(symbol.line, 0))


class _Tree:
    """One thread's tree, with what it takes to choose among its nodes."""

    def __init__(
        self, table: TreeTable, frames: dict[int, Frame], cost: Callable[[Frame], int]
    ) -> None:
        self.table, self.frames = table, frames
        parent, size = table.parent, len(table.parent)
        # No format takes a negative time. Totals are summed afresh, so that they fit those.
        self.own = [round(time * 1e9) if time > 0 else 0 for time in table.self_time]
        self.time_below, self.calls_below = self.own.copy(), table.calls.tolist()
        for node in range(size - 1, 0, -1):
            self.time_below[parent[node]] += self.time_below[node]
            self.calls_below[parent[node]] += self.calls_below[node]
        costs = {function: cost(frame) for function, frame in frames.items()}
        self.depth, self.cost = [0] * size, [0] * size
        for node in range(1, size):
            self.depth[node] = self.depth[parent[node]] + 1
            self.cost[node] = self.cost[parent[node]] + costs[table.function[node]]
        self.kept = [False] * size

    def weight(self, node: int) -> float:
        if self.depth[node] == 1 and self.frames[self.table.function[node]] == _OVERHEAD:
            return float("inf")
        return self.time_below[node]

    def stacks(self, used: dict[Frame, int]) -> Iterator[Stack]:
        """Yield the kept nodes and their pruned remainders, numbering frames in *used*."""
        table, kept = self.table, self.kept
        children: dict[int, list[int]] = {}
        pruned_calls, pruned_time = [0] * len(kept), [0] * len(kept)
        has_pruned = [False] * len(kept)
        for node, parent in enumerate(table.parent):
            if kept[node]:
                children.setdefault(parent, []).append(node)
            elif parent == 0 or (node and kept[parent]):
                has_pruned[parent] = True
                pruned_calls[parent] += self.calls_below[node]
                pruned_time[parent] += self.time_below[node]
        pending: list[tuple[int, tuple[int, ...]]] = [(0, ())]
        while pending:
            node, path = pending.pop()
            if table.function[node] != ROOT:
                path += (used.setdefault(self.frames[table.function[node]], len(used)),)
                yield Stack(path, table.calls[node], self.own[node])
            if has_pruned[node]:
                marker = _TOO_DEEP if len(path) == MAX_DEPTH else _TOO_LIGHT
                marked = (*path, used.setdefault(marker, len(used)))
                yield Stack(marked, pruned_calls[node], pruned_time[node])
            if node in children:
                pending += [(child, path) for child in reversed(children[node])]


def _keep_heaviest(trees: Sequence[_Tree], budget: int) -> None:
    owners: list[_Tree] = []
    nodes: list[int] = []
    for tree in trees:
        shallow = [node for node, depth in enumerate(tree.depth) if 0 < depth <= MAX_DEPTH]
        owners += [tree] * len(shallow)
        nodes += shallow
    weights = [tree.weight(node) for tree, node in zip(owners, nodes, strict=True)]
    # A parent weighs no less than its child and the sort is stable, so parents come first.
    for index in sorted(range(len(nodes)), key=weights.__getitem__, reverse=True)[:MAX_PATHS]:
        tree, node = owners[index], nodes[index]
        budget -= tree.cost[node]
        if budget < 0:
            break
        tree.kept[node] = True
