"""What a suite yields. Each result prints as reStructuredText."""

import os
import platform
import sysconfig
import textwrap
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path


@dataclass(frozen=True)
class Table:
    """A cell is text, an integer, a float, an Estimate, or None for no figure."""

    title: str
    header: list[str]
    rows: list[list]
    decimals: int = 2

    def _text(self, cell):
        if cell is None:
            return "n/a"
        if isinstance(cell, str):
            return cell
        return format(cell, "," if isinstance(cell, int) else f",.{self.decimals}f")

    def __str__(self):
        header, *rows = [self.header, *([self._text(cell) for cell in row] for row in self.rows)]
        widths = [max(2, *map(len, column)) for column in zip(header, *rows, strict=True)]
        rule = ["=" * width for width in widths]
        lines = (
            "  ".join(map(str.ljust, row, widths)).rstrip()
            for row in (rule, header, rule, *rows, rule)
        )
        return f".. table:: {self.title}\n\n" + textwrap.indent("\n".join(lines), "   ")


@dataclass(frozen=True)
class Target:
    claim: str
    measured: str
    met: bool

    def __str__(self):
        verdict = "met" if self.met else "missed"
        return _wrap(f"- Target **{verdict}**: {self.claim} ({self.measured}).", indent="  ")


@dataclass(frozen=True)
class Note:
    text: str

    def __str__(self):
        return _wrap(self.text)


def _wrap(text, indent=""):
    return textwrap.fill(text, 100, subsequent_indent=indent, break_on_hyphens=False)


def heading(title):
    return f"{title}\n{'~' * len(title)}"


def versions(distributions):
    return ", ".join(f"{name} {metadata.version(name)}" for name in distributions)


def _processor():
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or "Unknown processor"


def describe_machine():
    build = " (free-threaded)" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    return (
        f"CPython {platform.python_version()}{build}, {platform.system()} {platform.machine()}, "
        f"{_processor()}, {os.cpu_count()} logical CPUs"
    )
