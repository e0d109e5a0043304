"""Marked regions with exact figures: a recorder on a manual clock, and a finished recording."""

from fastlsprof import Scopes
from fastlsprof._model.columns import floats, integers
from fastlsprof._model.data import SCOPES, Info
from fastlsprof._model.symbols import OVERHEAD, SCOPE_FILE, Symbol
from fastlsprof._model.tables import ROOT, TreeTable
from fastlsprof._model.trees import track_from_tree
from support.model import recording_of

SCHEMA = {"layers": {"web": ["db"]}}


class ManualScopes(Scopes):
    _manual_clock = True


def region(name, layer):
    return Symbol(name, SCOPE_FILE, 0, name, layer=layer, phase="read")


def marked(innermost=None, overhead=0.001):
    """request calls query, which calls back up into the layer of request."""
    symbols = [region("request", "web"), region("query", "db"), innermost or region("hook", "web")]
    tree = TreeTable(
        integers([-1, 0, 1, 2, 0]),
        integers([ROOT, 0, 1, 2, 3]),
        integers([0, 1, 1, 1, 0]),
        floats([0, 4, 2, 1, overhead]),
        floats([7 + overhead, 7, 3, 1, overhead]),
    )
    track = track_from_tree("MainThread", [*symbols, OVERHEAD], tree, sampled=False)
    return recording_of([track], Info(SCOPES))
