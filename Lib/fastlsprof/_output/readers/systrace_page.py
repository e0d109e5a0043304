"""The page that systrace saves: its viewer, and then a script element for each source of data."""

import re
from collections.abc import Iterable, Iterator

from fastlsprof._model.data import ProfileData
from fastlsprof._output.native.checks import BadFile
from fastlsprof._output.readers import systrace

from .text import check_length

_OPENING = '<script class="trace-data" type="application/text">'
# Nothing is escaped, so a mark's name can hold this tag too. The real one is indented.
_CLOSING = re.compile(r"^\s*+</script>|  </script>\s*+$")
_COMPRESSED = '<script id="viewer-data"'


def recognises(head: str) -> bool:
    """Whether there is a trace in a page shows only after megabytes."""
    return head.lstrip().startswith("<")


def read(pieces: Iterable[tuple[int, str]]) -> ProfileData:
    return systrace.read(_lines_of_traces(iter(pieces)))


def _lines_of_traces(pieces: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Passes over the other elements, which have lists of processes, or JSON."""
    refusal: str | None = "it is a page, not a profile: save one as a pstats file to load it later"
    opened = inside = False
    for number, line in pieces:
        if not inside:
            if refusal and line.lstrip().startswith(_COMPRESSED):
                refusal = "the trace in this page is compressed: load the text that atrace prints"
            if _OPENING in line:
                opened, line = True, line.rpartition(_OPENING)[2]
            inside = opened and systrace.recognises(line)
            opened = opened and not inside and line.lstrip()[:1] in ("", "#")
        if inside:
            refusal = None
            check_length(number, line)
            if closing := "</script>" in line and _CLOSING.search(line):
                inside, line = False, line[: closing.start()]
            yield number, line
    if refusal:
        raise BadFile(refusal)
