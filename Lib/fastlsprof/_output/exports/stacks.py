"""Call trees as lists of whole stacks, which is what the formats of other tools hold.

Each stack repeats its ancestors, so their size is not linear in the tree's. What goes past a limit
is folded into a frame that says so, and the times still add up.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from fastlsprof._analysis.prune import depths_of, heaviest, prune
from fastlsprof._model.columns import floats
from fastlsprof._model.data import Info, ProfileData
from fastlsprof._model.lines import by_line
from fastlsprof._model.names import clean, display_name, has_source, scope_tag
from fastlsprof._model.origins import Folder
from fastlsprof._model.symbols import OVERHEAD, TRUNCATED_SYMBOL, Symbol
from fastlsprof._model.tables import TRUNCATED, TreeTable
from fastlsprof._model.tracks import Track
from fastlsprof._model.trees import children_of, tree_of_lines, with_totals
from fastlsprof._output.wording import why_no_tree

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
    times_seen: int  # the calls, or the samples that ended here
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
    if not (tracks or info.sampled):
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
        # No format takes a negative time. Totals are summed afresh, so that they fit the rest.
        own = floats(round(time * 1e9) if time > 0 else 0 for time in table.self_time)
        table = with_totals(table.replace(self_time=own))
        trees.append((table, dict(enumerate(listed)) | {TRUNCATED: _TRUNCATED}))

    wanted = _heaviest_paths(trees, budget, cost)
    used: dict[Frame, int] = {}
    threads = [
        list(_stacks(prune(table, nodes), names, used))
        for (table, names), nodes in zip(trees, wanted, strict=True)
    ]
    notes = []
    if _TOO_DEEP in used:
        notes.append(f"Frames below a depth of {MAX_DEPTH:,} are under {_TOO_DEEP.name}.")
    if _TOO_LIGHT in used:
        kept, paths = sum(map(len, wanted)), sum(table.size - 1 for table, _ in trees)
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
        return Frame(f"{name} {tag}" if (tag := scope_tag(symbol)) else name)
    return Frame(name, clean(symbol.file), max(symbol.line, 0))


def _heaviest_paths(
    trees: Sequence[tuple[TreeTable, dict[int, Frame]]], budget: int, cost: Callable[[Frame], int]
) -> list[list[int]]:
    """For each tree, the nodes to keep. A parent comes first, weighing no less than its child."""
    candidates, weights = [], []
    for index, (tree, frames) in enumerate(trees):
        of_frames, costs = {function: cost(frame) for function, frame in frames.items()}, [0]
        for node, depth in enumerate(depths_of(tree)[1:], 1):
            function = tree.function[node]
            costs.append(costs[tree.parent[node]] + of_frames[function])
            if depth <= MAX_DEPTH:
                candidates.append((index, node, costs[node]))
                is_pinned = depth == 1 and frames[function] == _OVERHEAD
                weights.append(float("inf") if is_pinned else tree.total_time[node])
    wanted: list[list[int]] = [[] for _ in trees]
    for row in heaviest(range(len(weights)), weights, MAX_PATHS):
        index, node, size = candidates[row]
        if (budget := budget - size) < 0:
            break
        wanted[index].append(node)
    return wanted


def _stacks(tree: TreeTable, frames: dict[int, Frame], used: dict[Frame, int]) -> Iterator[Stack]:
    """Depth first. Each frame gets its number from *used*."""
    children, counts = children_of(tree), tree.calls or tree.self_samples
    pending: list[tuple[int, tuple[int, ...]]] = [(0, ())]
    while pending:
        node, path = pending.pop()
        if node:
            marker = _TOO_DEEP if len(path) == MAX_DEPTH else _TOO_LIGHT
            path += (used.setdefault(frames.get(tree.function[node], marker), len(used)),)
            yield Stack(path, counts[node], int(tree.self_time[node]))
        if node in children:
            pending += [(child, path) for child in reversed(children[node])]


def as_lines(profile: ProfileData, lines: bool) -> ProfileData:
    """With a frame for each line, if that is wanted. Only samples have a tree of lines."""
    return (lines and profile.info.sampled and by_line(profile)) or profile
