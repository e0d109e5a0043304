"""Lint the JavaScript of the HTML pages with Deno, which needs no network for it.

A page joins its scripts into one scope, so each page's scripts are checked as one file. Findings
are reported at their places in the separate files.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from deno import find_deno_bin

from fastlsprof._output.html import diff, page

FOLDER = Path(page.__file__).parent
# Deno knows the globals of the web's standard APIs, but not those of a document.
GLOBALS = (
    *("ResizeObserver", "Option", "cancelAnimationFrame", "devicePixelRatio", "document"),
    *("getComputedStyle", "matchMedia", "requestAnimationFrame"),
)
RULES = "no-undef,eqeqeq,no-eval,no-throw-literal,no-self-compare,no-sparse-arrays"


def findings(scripts):
    """The file, line, rule and message of each finding in the scripts of one page."""
    texts = {name: (FOLDER / name).read_text("utf-8") for name in scripts}
    places = [(name, n) for name, text in texts.items() for n in range(1, text.count("\n") + 1)]
    with tempfile.TemporaryDirectory() as folder:
        joined = Path(folder, "page.js")
        joined.write_text("".join(texts.values()), "utf-8")
        done = subprocess.run(
            [find_deno_bin(), "lint", "--json", "--no-config", f"--rules-include={RULES}", joined],
            env=os.environ | {"DENO_DIR": folder, "DENO_NO_UPDATE_CHECK": "1"},
            stdout=subprocess.PIPE,
        )
    report = json.loads(done.stdout)
    if report["errors"]:
        sys.exit(f"Cannot parse {', '.join(scripts)}: {report['errors'][0]['message']}")
    allowed = {f"{name} is not defined" for name in GLOBALS}
    return {
        (*places[each["range"]["start"]["line"] - 1], each["code"], each["message"])
        for each in report["diagnostics"]
        if each["message"] not in allowed
    }


def main():
    pages = {scripts: findings(scripts) for scripts in (page.SCRIPTS, diff.SCRIPTS)}
    found = {(path.name, 1, "unused-file", "no page has it") for path in FOLDER.glob("*.js")}
    found = {each for each in found if not any(each[0] in scripts for scripts in pages)}
    for finding in set().union(*pages.values()):
        # A name in a shared script is unused only if every page with that script leaves it so.
        name, _, rule, _ = finding
        everywhere = all(finding in own for scripts, own in pages.items() if name in scripts)
        if everywhere or rule != "no-unused-vars":
            found.add(finding)
    for name, line, rule, message in sorted(found):
        print(f"{os.path.relpath(FOLDER / name)}:{line}: {message} [{rule}]")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
