"""Markdown in which names stay text, whatever they hold."""

import re
from collections.abc import Iterable, Iterator, Sequence

from fastlsprof._model.names import clean


def code(text: str) -> str:
    """A code span, inside which nothing is markup, a link or a mention."""
    text = clean(text)
    fence = _fence(text, 1)
    pad = " " if text[:1] in ("`", " ") or text[-1:] in ("`", " ") else ""
    return text and f"{fence}{pad}{text}{pad}{fence}"


def prose(text: str) -> str:
    """A sentence that may quote a name, with all that could be markup escaped."""
    text = re.sub(r"[\\`*_\[\]<>&~$#@]", r"\\\g<0>", clean(text).strip())
    return re.sub(r"^(\d*)([-+.)])(?=[- ]|$)", r"\1\\\2", text)  # what would begin a list


def block(lines: Sequence[str]) -> list[str]:
    """Lines that keep their layout."""
    fence = _fence("\n".join(lines), 3)
    return [f"{fence}text", *lines, fence]


def table(titles: Sequence[str], rows: Iterable[Sequence[str]], numeric: int) -> Iterator[str]:
    """The cells are Markdown already. The first *numeric* columns are aligned to the right."""
    rule = ["--:" if column < numeric else ":--" for column in range(len(titles))]
    for cells in titles, rule, *rows:
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
