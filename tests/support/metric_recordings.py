"""A recording with metrics that fastlsprof does not know, as a new recorder would make it."""

from fastlsprof._model.columns import integers
from fastlsprof._model.data import Info
from fastlsprof._model.metrics import BYTES, COUNT, METRICS, Metric
from fastlsprof._model.trees import track_from_tree, with_totals
from support.model import recording_of
from support.page_recordings import symbol, track_of

LIBRARY = "/env/site-packages/codec.py"
MADE_UP = (
    Metric("self_growth", BYTES, "self growth", ("growth",), heading="growth", option="heap"),
    Metric(
        "total_growth",
        BYTES,
        "total growth",
        ("total-growth",),
        total_of="self_growth",
        heading="with callees",
        option="heap",
    ),
    Metric("block", COUNT, "largest block", ("block",), is_maximum=True, heading="block"),
)


def register_metrics(monkeypatch):
    for metric in MADE_UP:
        monkeypatch.setitem(METRICS, metric.name, metric)


def with_metrics(growths=(0, 1000, 2000, 4000), blocks=(0, 30, 20, 0)):
    """main calls load, that calls a library's parse, and that calls the library's scan."""
    symbols = symbol("main"), symbol("load"), symbol("parse", LIBRARY), symbol("scan", LIBRARY)
    plain = track_of([(row, each, 4 - row) for row, each in enumerate(symbols)])
    tree = with_totals(plain.tree.replace(self_growth=integers([0, *growths])))
    track = track_from_tree(plain.id, symbols, tree)
    functions = track.functions.replace(block=integers(blocks))
    return recording_of([track._replace(functions=functions)], Info())
