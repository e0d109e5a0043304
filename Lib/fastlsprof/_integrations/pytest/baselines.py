"""Baselines: saving a profile for each test, comparing with it, and summing up the outcome."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from fastlsprof._analysis.patterns import NoSuchFunctionError
from fastlsprof._analysis.rules import check, compare, parse_rule
from fastlsprof._model.data import ProfileData, literal
from fastlsprof._os.files import check_writable, write_atomically
from fastlsprof._output.diff.explanation import explain
from fastlsprof._output.native import writer
from fastlsprof._output.readers.loading import read_files
from fastlsprof._output.wording import counted

from .options import Options

SAVE, COMPARE, FAIL_ON = "--fastlsprof-save", "--fastlsprof-compare", "--fastlsprof-fail-on"
DEFAULT_RULE = "calls:+2%"
_MAX_READABLE = 100  # characters of a test's name in its file's; file systems allow 255 bytes
_MAX_LISTED = 10
_OPTIONS = "test-options"  # the code of the note that says how a baseline was recorded
_ORDER = "test-order"  # the code of the note that says which test ran before a baseline's


def file_name(test: str) -> str:
    """The digest keeps apart what the readable part does not, even where case is ignored."""
    words = "-".join(re.findall(r"\w+", test, re.ASCII)) or "test"
    digest = hashlib.sha256(test.encode(errors="surrogatepass")).hexdigest()
    return f"{words[:_MAX_READABLE]}-{digest[:16]}.prof"


class Baselines:
    """Methods raise ValueError. The dicts that they return say what was done, for a Summary."""

    def __init__(self, config: pytest.Config, options: Options) -> None:
        self.new, self.old = _folder(config, SAVE), _folder(config, COMPARE)
        self.in_use = bool(self.new or self.old)
        self.rules = [parse_rule(text) for text in config.getoption(FAIL_ON) or [DEFAULT_RULE]]
        self._note = (
            f"Recorded by pytest with {options.affecting_counts() or 'the default options'}."
        )
        # A test's position is the text of its _ORDER note. The first one names the paths, since
        # collecting other paths imports other modules, which may fill caches too.
        paths = " ".join(config.getoption("file_or_dir") or ["all tests"])
        self._position = f"It ran first, in a run of {paths}."
        self._reached = {self._position}  # the positions whose every earlier test has run here too
        if config.getoption(FAIL_ON) and not self.old:
            raise ValueError(f"{FAIL_ON} needs {COMPARE}")
        if self.in_use and not options.exact:
            raise ValueError("baselines need exact counts, and cannot go with --sample or --scopes")
        if self.old and not self.old.is_dir():
            raise ValueError(f"{COMPARE}: no such folder: {str(self.old)!r}; make it with {SAVE}")
        if self.new and self.new == self.old:
            raise ValueError(
                f"{SAVE} and {COMPARE} name the same folder, so growth would become the baseline"
            )
        try:
            if self.new:
                self.new.mkdir(parents=True, exist_ok=True)
                check_writable(self.new / file_name(""))
        except OSError as error:
            raise ValueError(f"{SAVE}: cannot write {str(self.new)!r}: {error.strerror}") from None

    def load(self, item: pytest.Item) -> ProfileData | None:
        if not self.old or not (path := _path(self.old, item)).exists():
            return None
        try:
            profile, damage = read_files([path])
        except OSError as error:
            raise ValueError(f"cannot load {str(path)!r}: {error.strerror}") from None
        if damage:
            raise ValueError(damage[0])
        if (note := _note_of(profile, _OPTIONS)) != self._note:
            raise ValueError(f"the baseline {str(path)!r} has other options than this run. {note}")
        return profile

    def save(self, item: pytest.Item, profile: ProfileData) -> dict[str, Any]:
        if not self.new:
            return {}
        path = _path(self.new, item)
        profile = profile.noted(_OPTIONS, self._note).noted(_ORDER, literal(self._position))
        self._position = _after(item)
        try:
            write_atomically(path, writer.encode(profile))
        except OSError as error:
            raise ValueError(f"cannot write {str(path)!r}: {error.strerror}") from None
        return {"saved": True}

    def follow_order(self, item: pytest.Item, old: ProfileData) -> bool:
        """Note that a test starts. Return whether all that preceded it in the baseline have run."""
        if follows := _note_of(old, _ORDER) in self._reached:
            self._reached.add(_after(item))
        return follows

    def compare(
        self, old: ProfileData | None, new: ProfileData
    ) -> tuple[list[str], dict[str, Any]]:
        """Explain the broken rules. A rule's pattern need not match in every test."""
        if not (self.old and new.tracks):
            return [], {}
        if old is None:
            return [], {"missing": True}
        comparison, lines, checked = compare(old, new), list[str](), []
        for rule in self.rules:
            try:
                (outcome,) = check([rule], comparison)
            except NoSuchFunctionError:
                continue
            checked.append(rule.text)
            lines += explain(outcome) if outcome.breaches else ()
        return lines, {"checked": checked}


class Summary:
    def __init__(self, baselines: Baselines) -> None:
        self._baselines = baselines
        self._tests = {fact: set[str]() for fact in ("saved", "missing", "checked", "repeated")}
        self._rules: set[str] = set()

    def add(self, test: str, facts: dict[str, Any]) -> None:
        for fact in facts:
            self._tests[fact].add(test)
        self._rules.update(facts.get("checked", ()))

    def lines(self, *, verbose: bool) -> Iterator[str]:
        baselines, tests = self._baselines, self._tests
        if baselines.new:
            yield f"Saved {counted(len(tests['saved']), 'profile')} in {baselines.new}."
        if baselines.old:
            rules = " and ".join(rule.text for rule in baselines.rules)
            yield f"Compared {counted(len(tests['checked']), 'test')} by {rules}."
        if repeated := sorted(tests["repeated"]):
            yield (
                f"Ran {counted(len(repeated), 'test')} twice, to leave out one-off work"
                " that other tests may have done in the baseline:"
            )
            yield from _listed(repeated, verbose)
        if missing := sorted(tests["missing"]):
            yield f"{counted(len(missing), 'test')} {'have' if missing[1:] else 'has'} no baseline:"
            yield from _listed(missing, verbose)

    def errors(self) -> list[str]:
        if not self._baselines.old:
            return []
        if not self._tests["checked"]:
            return [f"no test was compared with a baseline in {self._baselines.old}"]
        return [
            f"no function in any test matches the rule {rule.text}"
            for rule in self._baselines.rules
            if rule.text not in self._rules
        ]


def _listed(tests: list[str], is_verbose: bool) -> Iterator[str]:
    yield from (f"  {test}" for test in tests[: None if is_verbose else _MAX_LISTED])
    if tests[_MAX_LISTED:] and not is_verbose:
        yield "  and more, which -v lists"


def _folder(config: pytest.Config, flag: str) -> Path | None:
    if (name := config.getoption(flag)) == "":
        raise ValueError(f"{flag}: the name is empty")
    # After an equals sign, the shell leaves a tilde alone.
    return name and Path(config.invocation_params.dir, Path(name).expanduser()).resolve()


def _note_of(profile: ProfileData, code: str) -> str:
    return next((note.text for note in profile.info.notes if note.code == code), "")


def _after(item: pytest.Item) -> str:
    return f"It ran after {_id_of(item)!r}."


def _path(folder: Path, item: pytest.Item) -> Path:
    return folder / file_name(_id_of(item))


def _id_of(item: pytest.Item) -> str:
    test: str = item.nodeid
    # With --dist loadgroup, some versions of xdist add the group to the id.
    if item.config.getoption("loadgroup", False) and item.get_closest_marker("xdist_group"):
        test = re.sub(r"@[^]@]*$", "", test)
    return test
