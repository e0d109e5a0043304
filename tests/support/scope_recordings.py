"""Marked regions with exact figures: a recorder on a manual clock, and a finished recording."""

from fastlsprof import Scopes
from fastlsprof._derive import part_from_tree
from fastlsprof._overhead import OVERHEAD
from fastlsprof._recording import Recording
from fastlsprof._tables import ROOT, SCOPE_FILE, Info, Site, TreeTable, floats, integers

SCHEMA = {"layers": {"web": ["db"]}}


class ManualScopes(Scopes):
    _manual_clock = True


def region(name, layer):
    return Site(name, SCOPE_FILE, 0, name, layer=layer, phase="read")


def marked(innermost=None, overhead=0.001):
    """request calls query, which calls back up into the layer of request."""
    sites = [region("request", "web"), region("query", "db"), innermost or region("hook", "web")]
    tree = TreeTable(
        integers([-1, 0, 1, 2, 0]),
        integers([ROOT, 0, 1, 2, 3]),
        integers([0, 1, 1, 1, 0]),
        floats([0, 4, 2, 1, overhead]),
        floats([7 + overhead, 7, 3, 1, overhead]),
    )
    part = part_from_tree("MainThread", [*sites, OVERHEAD], tree, sampled=False)
    return Recording([part], Info(marked=True))
