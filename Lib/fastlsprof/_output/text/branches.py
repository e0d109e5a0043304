"""Which parts of a call tree are worth a line. Nothing here recurses: trees can be very deep."""

import heapq
from collections import defaultdict
from collections.abc import Iterator

from fastlsprof._model.tables import TreeTable
from fastlsprof._model.trees import children_of

# As shares of the program's time.
SMALL = 0.005
LARGE = 0.05

# A chain follows the heaviest child for as long as no other one is large.
LONG_CHAIN = 60
LONG_REPETITIVE_CHAIN = 12
CHAIN_END = 4  # levels that are kept at each end of a long chain


class Branch:
    """The calls of one function along one path, together with those that it made to itself."""

    def __init__(self, tree: TreeTable, rows: list[int]) -> None:
        self.function = tree.function[rows[0]]
        self.rows = rows
        self.time = sum(tree.total_time[row] for row in rows)
        # The rest is known once it has been opened.
        self.count = self.depth = 0
        self.self_time = 0.0
        self.children: list[Branch] = []
        self.folded: list[Branch] = []
        self.skipped: list[Branch] = []  # the middle of a chain, if this stands for one


class Outline:
    """The `limit` heaviest branches of a tree, or without a limit all that are not small.

    The branch of the function `pinned` under the root is kept apart, however light it is, and
    is no part of `whole`.
    """

    def __init__(self, tree: TreeTable, limit: int | None, pinned: int | None) -> None:
        self._tree, self._counts, self.limit = tree, tree.count, limit
        self._children = children_of(tree)
        self.root = Branch(tree, [0])
        tops = list(self._open(self.root))
        self.whole = self.root.time - sum(b.time for b in tops if b.function == pinned)
        self.small = self.whole * SMALL
        # Among equals the earlier row wins, so no two branches are ever compared.
        waiting = [(-b.time, b.rows[0], b, self.root) for b in tops if b.function != pinned]
        heapq.heapify(waiting)
        shown = 0
        while waiting and (shown < limit if limit else -waiting[0][0] >= self.small):
            _, _, branch, parent = heapq.heappop(waiting)
            parent.children.append(branch)
            shown += 1
            for child in self._open(branch):
                heapq.heappush(waiting, (-child.time, child.rows[0], child, branch))
        for _, _, branch, parent in waiting:
            parent.folded.append(branch)
        self.folded = len(waiting)
        self._shorten_chains()
        self.pinned: list[Branch] = []
        for branch in tops:
            if branch.function == pinned:
                self._open(branch)
                self.pinned.append(branch)

    def _shorten_chains(self) -> None:
        large = self.whole * LARGE
        starts = list(self.root.children)
        while starts:
            chain = [starts.pop()]
            while (below := chain[-1].children) and all(
                beside.time < large for beside in below[1:] + chain[-1].folded
            ):
                chain.append(below[0])
            middle = chain[CHAIN_END:-CHAIN_END]
            if len(chain) > LONG_CHAIN or (
                len(chain) > max(LONG_REPETITIVE_CHAIN, 3 * len({b.function for b in chain}))
                and all(len(branch.children) == 1 for branch in middle)
            ):
                gap = Branch(self._tree, middle[0].rows)
                gap.skipped, gap.children = middle, [chain[-CHAIN_END]]
                chain[CHAIN_END - 1].children[0] = gap
                del chain[CHAIN_END:-CHAIN_END]
            starts += [beside for branch in chain[:-1] for beside in branch.children[1:]]
            starts += chain[-1].children

    def _open(self, branch: Branch) -> Iterator[Branch]:
        tree = self._tree
        callees: dict[int, list[int]] = {}
        level = branch.rows
        while level:
            branch.depth += 1
            for row in level:
                if branch.depth == 1 or tree.calls is not None:  # a sample counts once
                    branch.count += self._counts[row]
                branch.self_time += tree.self_time[row]
                for child in self._children.get(row, ()):
                    callees.setdefault(tree.function[child], []).append(child)
            level = callees.pop(branch.function, [])
        return (Branch(tree, sorted(rows)) for rows in callees.values())

    def busiest(self, branches: list[Branch]) -> list[int]:
        """The functions of a part of a chain and of all that hangs beside it, by self time."""
        times = defaultdict[int, float](float)
        rows = []
        for branch in branches:
            times[branch.function] += branch.self_time
            rows += [row for beside in branch.children[1:] + branch.folded for row in beside.rows]
        while rows:
            row = rows.pop()
            times[self._tree.function[row]] += self._tree.self_time[row]
            rows += self._children.get(row, ())
        return sorted(times, key=times.__getitem__, reverse=True)
