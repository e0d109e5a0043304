"""From the nodes of Modules/tree.h, which the profiler and scopes both keep, to a TreeTable."""

from array import array

from ._tables import ROOT, TRUNCATED, TreeTable, floats, integers

NODE_WIDTH = 6


def node_columns(cells: memoryview) -> "list[array[int]]":
    """A copy of each field, for the caller to adjust."""
    return [integers(cells[column::NODE_WIDTH]) for column in range(NODE_WIDTH)]


def tree_from_columns(columns: "list[array[int]]", unit: float) -> TreeTable:
    """The columns are used up."""
    parent, function, calls, total, cut_calls, cut_time = columns
    function[0] = ROOT
    for node, count in enumerate(cut_calls):
        if count:
            parent.append(node)
            function.append(TRUNCATED)
            calls.append(count)
            total.append(cut_time[node])
    del cut_calls[:], cut_time[:]

    own = integers(total)
    for node in range(1, len(parent)):
        own[parent[node]] -= total[node]
    total[0], own[0] = -own[0], 0
    return TreeTable(
        parent, function, calls, floats(t * unit for t in own), floats(t * unit for t in total)
    )
