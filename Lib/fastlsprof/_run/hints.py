"""What the user may have meant by a name or an option that is probably a mistake."""

import os

_TO_SHOW = "to show a saved profile, write fastlsprof report FILE"
_MARSHALLED_DICT = b"{", b"\xfb"  # as every pstats file starts
_PYTHON_FLAGS = "bBdEiIOPqRSuvWxX"

_FOR_TEXT = "for text, leave out the file and redirect the output"
_FOR_A_TOOL = "the other formats are .html, .speedscope.json, .folded and .pb.gz"
# Endings of names that promise something other than the pstats file that they get.
_MISLEADING = {
    (".svg", ".png", ".jpg", ".jpeg", ".gif", ".pdf"): "for a flame graph, use .html",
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


def about_missing_script(command: list[str]) -> str:
    """Advice for a command whose first word names no file, or nothing."""
    name = command[0]
    if _names_python(name) or (name in ("run", "record") and command[1:]):
        return f"leave out {name}: fastlsprof takes its place"
    if os.path.isfile(f"{name}.py"):
        return f"did you mean {name + '.py'!r}?"
    if name in ("report", "diff"):
        return f"write {name} before its options"
    if name in ("show", "view", "open") and command[1:]:
        return _TO_SHOW
    if name in ("help", "version"):
        return f"did you mean --{name}?"
    if name.isidentifier():
        return f"for a module, write -m {name}"
    return ""


def about_other_file(name: str, content: bytes) -> str:
    """Advice for a file that is plainly not Python source, or nothing."""
    if name.endswith(".ipynb") and content.startswith(b"{"):  # It may even parse as Python.
        return "in a notebook, write %load_ext fastlsprof, and start a cell with %%fastlsprof"
    if b"\0" not in content:
        return ""
    if content.startswith(_MARSHALLED_DICT):
        return _TO_SHOW
    if _names_python(os.path.basename(name)):
        return "to profile with that Python, install fastlsprof there and add -m fastlsprof to it"
    return ""


def about_unknown_option(option: str, arguments: list[str]) -> str:
    """Advice for an option that ``python`` takes and we do not, or nothing."""
    if any(word.startswith(f"-m{option[1:]}") for word in arguments):
        return "write a space after -m"
    if option == "-c":
        return "put the statement in a file"
    if len(option) == 2 and option[1] in _PYTHON_FLAGS:
        return "Python's own options go first: python OPTIONS -m fastlsprof ..."
    return ""


def _names_python(name: str) -> bool:
    return name.rstrip("0123456789.t") == "python"
