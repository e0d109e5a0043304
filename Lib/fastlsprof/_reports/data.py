"""The table of functions as data: records, JSON, CSV and Markdown."""

import csv
import io
import json
from collections.abc import Iterator
from typing import Any

from fastlsprof._model.data import SAMPLED, ProfileData
from fastlsprof._model.symbols import OVERHEAD
from fastlsprof._os.terminal import UNWRAPPED

from . import markdown
from .measures import measure_of
from .names import clean, display_name, has_source
from .text import arranged, check_sort, sorting
from .text.heading import remarks, totals
from .text.labels import labels_for
from .text.units import amounts, left_out

Record = dict[str, Any]

VERSION = 1
_COUNTS = "calls", "primitive_calls", "samples", "self_samples"
_TIMES = "self_time", "total_time", "longest_call", "suspended_time"
_FIGURES = (*_COUNTS, *_TIMES, "invocations", "raw_self_time", "raw_total_time")
FIELDS = ("name", "file", "line", *_FIGURES, "own", "layer", "phase", "variant")
_IN_MARKDOWN = "self_time", "total_time", "calls", "self_samples", "samples", *_TIMES[2:]
_FORMULA_SIGNS = "=", "+", "-", "@"


class Listing:
    """A profile's rows, in the order and within the limit of the flat view."""

    def __init__(
        self,
        profile: ProfileData,
        sort: str | None = None,
        limit: int | None = None,
        lines: bool = False,
    ) -> None:
        profile, self._order = arranged(profile, "flat", check_sort("flat", sort), lines)
        self._profile, self._limit = profile, limit
        self.notes = [clean(note.text) for note in profile.info.notes]

    def records(self) -> list[Record]:
        return [record for record, _ in self._rows()]

    def encode(self, format: str) -> bytes:
        return {"json": self._json, "csv": self._csv, "markdown": self._markdown}[format]().encode()

    def _rows(self) -> Iterator[tuple[Record, str]]:
        """Each record, with the short place that the flat view gives it."""
        functions, info = self._profile.whole.functions, self._profile.info
        columns = functions._asdict()
        if info.kind == SAMPLED:
            columns.update(samples=functions.calls, calls=None, primitive_calls=None)
        figures = {field: column for field in _FIGURES if (column := columns.get(field))}
        labels = labels_for(functions.symbol, info.folders)
        for row in sorting.shown_rows(functions, labels, self._order, self._limit)[0]:
            symbol = functions.symbol[row]
            record: Record = dict.fromkeys(FIELDS)
            record.update({field: column[row] for field, column in figures.items()})
            record.update(name=display_name(symbol), own=has_source(symbol) and labels[row].own)
            if has_source(symbol):
                record.update(file=clean(symbol.file), line=symbol.line or None)
            for field in "layer", "phase", "variant":
                record[field] = clean(getattr(symbol, field)) or None
            yield record, labels[row].place

    def _left_out(self) -> int:
        rows = sum(symbol != OVERHEAD for symbol in self._profile.whole.functions.symbol)
        return max(rows - (self._limit or rows), 0)

    def _json(self) -> str:
        info = self._profile.info
        document = {
            "version": VERSION,
            "title": clean(info.title),
            "kind": info.kind,
            "clock": info.clock,
            "unit": info.unit,
            "interval": info.interval or None,
            "threshold": info.threshold,
            "by_line": info.by_line,
            "started": info.started or None,
            "duration": info.duration if info.started else None,
            "total_time": self._profile.total_time,
            "threads": [clean(thread.name) for thread in self._profile.each_track],
            "notes": self.notes,
            "left_out": self._left_out(),
            "functions": self.records(),
        }
        return json.dumps(document, allow_nan=False) + "\n"

    def _csv(self) -> str:
        file = io.StringIO()
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(FIELDS)
        writer.writerows(map(_cell, record.values()) for record in self.records())
        text = file.getvalue()
        return text if text.isascii() else "\ufeff" + text  # by which Excel knows UTF-8

    def _markdown(self) -> str:
        profile, rows = self._profile, list(self._rows())
        measure, (amount, total) = measure_of(profile.info), amounts(profile.info)
        title = markdown.code(profile.info.title)
        order = f", {sorting.wording(profile, self._order)}" if rows else ""
        parts = [f"{title and title + ': '}{markdown.prose(totals(profile))}{order}"]
        parts += map(markdown.prose, remarks(profile, UNWRAPPED))
        if rows:
            fields = [field for field in _IN_MARKDOWN if rows[0][0][field] is not None]
            titles = [measure.counts if f == "calls" else f.replace("_", " ") for f in fields]
            shown = dict.fromkeys(_TIMES, amount) | {"total_time": total}
            cells = (
                [
                    *(markdown.prose(shown.get(f, "{:,}".format)(record[f])) for f in fields),
                    markdown.code(record["name"]),
                    markdown.code(place),
                ]
                for record, place in rows
            )
            table = markdown.table([*titles, measure.subject, "place"], cells, len(fields))
            parts.append("\n".join(table))
        if rest := self._left_out():
            parts.append(left_out(rest, measure.row))
        return "\n\n".join(parts) + "\n"


def _cell(value: object) -> object:
    """A spreadsheet would run a formula, and turn a name such as 1e3 or 1/2 into a number."""
    if isinstance(value, str):
        start = value.lstrip()[:1]
        if start in (*_FORMULA_SIGNS, "'") or start.isdecimal():
            return "'" + value
    return value
