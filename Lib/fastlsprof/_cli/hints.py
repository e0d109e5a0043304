"""What the user may have meant by a name or an option that is probably a mistake."""

from __future__ import annotations

_FOR_A_PICTURE = "for a flame graph, use .html"
_FOR_TEXT = "for text, leave out the file and redirect the output"
_FOR_A_TOOL = "the other formats are .html, .speedscope.json, .folded and .pb.gz"
# Endings of names that promise something other than the pstats file that they get.
_MISLEADING = {
    (".svg", ".png", ".jpg", ".jpeg", ".gif", ".pdf"): _FOR_A_PICTURE,
    (".txt", ".text", ".md", ".csv", ".tsv"): _FOR_TEXT,
    (".json", ".speedscope"): "for speedscope, use .speedscope.json",
    (".collapsed",): "for collapsed stacks, use .folded",
    (".pprof", ".pb", ".gz"): "for pprof, use .pb.gz",
    (".dot", ".xml", ".zip", ".callgrind", ".py"): _FOR_A_TOOL,
}


def about_pstats_file(path: str) -> str:
    """A warning if *path* is a surprising name for a pstats file, or nothing."""
    for suffixes, advice in _MISLEADING.items():
        if path.lower().endswith(suffixes):
            return f"{path!r} gets a binary pstats file, whatever its name says; {advice}"
    return ""
