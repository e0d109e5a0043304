"""Scopes with exact values: a recorder on a manual clock, and a finished recording."""

from fastlsprof import Scopes
from fastlsprof._model.data import SCOPES, Info
from fastlsprof._model.symbols import OVERHEAD, SCOPE_FILE, Symbol
from fastlsprof._model.tables import ROOT, TreeTable
from fastlsprof._model.tracks import TrackId
from fastlsprof._model.trees import track_from_tree
from support.model import recording_of, table

SCHEMA = {"layers": {"web": ["db"]}}


class ManualScopes(Scopes):
    _manual_clock = True


def scope_in(name, layer):
    return Symbol(name, SCOPE_FILE, 0, name, layer=layer, phase="read")


def marked(innermost=None, overhead=0.001):
    """request calls query, which calls back up into the layer of request."""
    symbols = [
        scope_in("request", "web"),
        scope_in("query", "db"),
        innermost or scope_in("hook", "web"),
    ]
    rows = (0, 0, 1, 4, 7), (1, 1, 1, 2, 3), (2, 2, 1, 1, 1), (0, 3, 0, overhead, overhead)
    tree = table(TreeTable, (-1, ROOT, 0, 0, 7 + overhead), *rows)
    track = track_from_tree(TrackId("MainThread"), [*symbols, OVERHEAD], tree)
    return recording_of([track], Info(SCOPES))
