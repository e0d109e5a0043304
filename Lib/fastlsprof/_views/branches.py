"""Which parts of a call tree are worth a line. Nothing here recurses: trees can be very deep."""

import heapq
from collections import defaultdict
from collections.abc import Iterator

from .._tables import TreeTable, children_of

SMALL = 0.005  # of the whole time


class Branch:
    """The calls of one function along one path, together with those that it made to itself."""

    __slots__ = ("calls", "children", "depth", "folded", "function", "rows", "self_time", "time")

    def __init__(self, tree: TreeTable, rows: list[int]) -> None:
        self.function = tree.function[rows[0]]
        self.rows = rows
        self.time = sum(tree.total_time[row] for row in rows)
        # The rest is known once it has been opened.
        self.calls = self.depth = 0
        self.self_time = 0.0
        self.children: list[Branch] = []
        self.folded: list[Branch] = []


class Outline:
    """The `limit` heaviest branches of a tree, or without a limit all that are not small."""

    def __init__(self, tree: TreeTable, limit: int | None) -> None:
        self._tree = tree
        self._children = children_of(tree)
        self.root = Branch(tree, [0])
        self.small = self.root.time * SMALL
        # Among equals the earlier row wins, so no two branches are ever compared.
        waiting = [(-b.time, b.rows[0], b, self.root) for b in self._open(self.root)]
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

    def _open(self, branch: Branch) -> Iterator[Branch]:
        tree = self._tree
        callees: dict[int, list[int]] = {}
        level = branch.rows
        while level:
            branch.depth += 1
            for row in level:
                branch.calls += tree.calls[row]
                branch.self_time += tree.self_time[row]
                for child in self._children.get(row, ()):
                    callees.setdefault(tree.function[child], []).append(child)
            level = callees.pop(branch.function, [])
        return (Branch(tree, sorted(rows)) for rows in callees.values())

    def busiest(self, branches: list[Branch]) -> list[int]:
        """The functions of these branches and of all that is folded in them, by self time."""
        times = defaultdict[int, float](float)
        rows = []
        for branch in branches:
            times[branch.function] += branch.self_time
            rows += [row for folded in branch.folded for row in folded.rows]
        while rows:
            row = rows.pop()
            times[self._tree.function[row]] += self._tree.self_time[row]
            rows += self._children.get(row, ())
        return sorted(times, key=times.__getitem__, reverse=True)
