"""Profiles as text.

Nothing here imports while it renders: by then a profiled program may have shadowed any module.
"""

from collections.abc import Callable, Iterator

from fastlsprof._model.data import ProfileData
from fastlsprof._model.layers.schema import SchemaLike
from fastlsprof._os.terminal import Style
from fastlsprof._reports.measures import NO_LINES

from . import awaits, diff, flat, graph, imports, layers, sorting, source, timeline, tree
from .changes import Comparison

_OTHER_ORDERS = ("percent", "calls", "per-call", "name", *awaits.ORDERS, timeline.ORDER)

# Each view with its orders, of which the first is the default.
_VIEWS: dict[str, tuple[Callable[..., Iterator[str]], tuple[str, ...]]] = {
    "flat": (flat.lines, ("self", "total", *_OTHER_ORDERS)),
    "graph": (graph.lines, ("total", "self", *_OTHER_ORDERS)),
    "tree": (tree.lines, tuple(tree.WORDING)),
    "source": (source.lines, tuple(source.WORDING)),
    "layers": (layers.lines, tuple(layers.WORDING)),
    "imports": (imports.lines, ("total",)),
}
VIEWS = tuple(_VIEWS)
_OF_TREES = "tree", "layers", "imports"


def needs_tree(view: str) -> bool:
    _check_view(view)
    return view in _OF_TREES


def check_sort(view: str, sort: str | int | None) -> str:
    """Return the order that `sort` means in a view. A ValueError lists the choices."""
    _check_view(view)
    orders = _VIEWS[view][1]
    if sort is None:
        return orders[0]
    if (meant := sorting.HEADINGS.get(str(sort))) in orders:
        return str(meant)
    order = str(sort) if sort in orders else sorting.from_pstats(sort)
    if order is None or (view not in ("flat", "graph") and order not in orders):
        raise ValueError(
            f"cannot sort the {view} view by {sort!r}: choose from {', '.join(orders)}"
        )
    return order


def arranged(profile: ProfileData, view: str, order: str, lines: bool) -> tuple[ProfileData, str]:
    """The profile that a view lists, and an order that it can be put in."""
    if lines and view != "source":
        if profile.by_line is None:
            raise ValueError(NO_LINES)
        profile = profile.by_line
    if obstacle := sorting.obstacle(profile, order):
        # Not an error, as this report may be all that is kept of a long run.
        return profile.noted("order", obstacle), check_sort(view, None)
    return profile, order


def render(
    profile: ProfileData,
    view: str,
    *,
    sort: str | int | None = None,
    limit: int | None = None,
    lines: bool = False,
    schema: SchemaLike = None,
    width: int | None = None,
    color: bool = False,
) -> str:
    """Return a view. Without a width, no name is cut and no column is left out."""
    order = check_sort(view, sort)
    _check_limit(limit)
    if schema is not None and view != "layers":
        raise ValueError(f"a schema is for the layers view, and the {view} view has no use for it")
    profile, order = arranged(profile, view, order, lines)
    options = {} if schema is None else {"schema": schema}
    text = _VIEWS[view][0](profile, order, limit, Style(width, color), **options)
    return "\n".join(text) + "\n"


def render_diff(
    old: ProfileData,
    new: ProfileData,
    *,
    limit: int | None = None,
    width: int | None = None,
    color: bool = False,
) -> str:
    """Return what changed between two profiles. The limit holds for each of its lists."""
    _check_limit(limit)
    return "\n".join(diff.lines(Comparison(old, new), limit, Style(width, color))) + "\n"


def _check_view(view: str) -> None:
    if view not in VIEWS:
        raise ValueError(f"unknown view {view!r}: choose from {', '.join(VIEWS)}")


def _check_limit(limit: object) -> None:
    if limit is not None and (isinstance(limit, bool) or not isinstance(limit, int) or limit < 1):
        raise ValueError(f"the limit must be a whole number from 1 up, or None, not {limit!r}")
