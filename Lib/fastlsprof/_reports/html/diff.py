"""The page of a comparison, with a differential flame graph that diff.js draws."""

from collections.abc import Iterator, Sequence
from html import escape
from string import Template
from typing import Any

from fastlsprof._model.symbols import TRUNCATED_SYMBOL
from fastlsprof._model.tables import TRUNCATED
from fastlsprof._reports.gate.explanation import explain, headline
from fastlsprof._reports.gate.paths import paths_of
from fastlsprof._reports.gate.rules import Verdict
from fastlsprof._reports.measures import measure_of, why_no_tree
from fastlsprof._reports.text.changes import Comparison
from fastlsprof._reports.text.diff import Section, sections, summary
from fastlsprof._reports.text.labels import Label

from . import MAX_ROWS, _embedded, _source
from .pruning import heaviest

TEMPLATE = Template(_source("diff.html"))
STYLE = _source("page.css", "diff.css")
SCRIPT = _source("text.js", "flame.js", "diff.js")


def render(comparison: Comparison, verdicts: Sequence[Verdict], limit: int | None) -> str:
    return TEMPLATE.substitute(
        title=headline(verdicts),
        summary="".join(f"<li>{escape(sentence)}</li>" for sentence in summary(comparison)),
        verdicts="".join(map(_verdict, sorted(verdicts, key=lambda each: not each.breaches))),
        sections="".join(part for each in sections(comparison, limit) for part in _section(each)),
        **_embedded(_pack(comparison), STYLE, SCRIPT),
    )


def _verdict(verdict: Verdict) -> str:
    text = escape("\n".join(explain(verdict)))
    return f'<pre class="card{" broken" * bool(verdict.breaches)}">{text}</pre>'


def _section(section: Section) -> Iterator[str]:
    yield f'<section class="card"><h2>{section.title}</h2><div tabindex="0"><table><tr>'
    yield from (f"<th>{column.title}" for column in section.columns)
    yield f"<th>{section.subject}"
    for row, label in enumerate(section.labels):
        yield "<tr>" + "".join(f"<td>{column.cells[row]}" for column in section.columns)
        yield f'<td class="name"><b>{escape(label.name)}</b><small>{escape(label.place)}</small>'
    yield f"</table></div><small>{section.left_out}</small></section>"


def _pack(comparison: Comparison) -> dict[str, Any]:
    """A node is its parent, its label, its old and new time, and the same of the calls in it."""
    data: dict[str, Any] = {"unit": comparison.new.info.unit, "nodes": []}
    if (paths := paths_of(comparison)) is None:
        side = "old" if comparison.old.whole.tree is None else "new"
        reason = why_no_tree(getattr(comparison, side).info).replace("this", f"the {side}")
        return data | {"note": f"No flame graph, as {reason}."}
    figures = [[*time, *calls] for time, calls in zip(paths.total_time, paths.calls, strict=True)]
    for node in range(len(figures) - 1, 0, -1):
        parent = paths.parent[node]
        for column in range(2 if parent else 0, 4):  # the times are totals already, but the root's
            figures[parent][column] += figures[node][column]
    shares = [
        max(part / whole if whole else 0 for part, whole in zip(each, figures[0], strict=True))
        for each in figures
    ]
    places = {-1: -1}
    labels: dict[int, int] = {}
    for node in sorted({0, *heaviest(range(len(shares)), shares, MAX_ROWS)}):
        if (above := places.get(paths.parent[node])) is not None:
            places[node] = len(data["nodes"])
            label = labels.setdefault(paths.function[node], len(labels))
            times = (float(f"{time:.6g}") for time in figures[node][:2])
            data["nodes"].append([above, label, *times, *figures[node][2:]])
    if lost := len(shares) - len(data["nodes"]):
        data["note"] = f"{lost:,} light paths are left out. Totals still include them."
    noun = measure_of(comparison.new.info).noun if comparison.exact else None
    return data | {"noun": noun, "labels": [_label(comparison, each)[:2] for each in labels]}


def _label(comparison: Comparison, function: int) -> Label:
    if function < 0:
        return Label(TRUNCATED_SYMBOL.name if function == TRUNCATED else "all")
    return comparison.changes[function].label
