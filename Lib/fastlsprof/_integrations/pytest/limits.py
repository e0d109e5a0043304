"""Checking a test against the limits of its mark `fastlsprof(max_calls=...)`."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Mapping
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType

import pytest

from fastlsprof._analysis.causes import CALLS
from fastlsprof._analysis.patterns import NoSuchFunctionError, matching
from fastlsprof._analysis.rules import Rule, check, compare
from fastlsprof._model.data import ProfileData
from fastlsprof._model.symbols import Symbol, without_source
from fastlsprof._model.tables import FunctionTable
from fastlsprof._model.tracks import TrackId, empty_track
from fastlsprof._output.diff.explanation import explain


def limits_of(mark: pytest.Mark) -> list[Rule]:
    given = mark.kwargs.get("max_calls")
    limits = list(given.items()) if isinstance(given, Mapping) else [(None, given)]
    valid = all(
        type(limit) is int and limit >= 0 and (limit is given or (isinstance(key, str) and key))
        for key, limit in limits
    )
    if not (limits and valid) or mark.args or len(mark.kwargs) > 1:
        raise ValueError(
            "the mark's one argument max_calls takes a number of 0 or more, or a dict from patterns"
            ' to such numbers: fastlsprof(max_calls=500), fastlsprof(max_calls={"*.execute": 2})'
        )
    return [
        Rule(f"max_calls={ {key: limit} if key else limit }", CALLS, limit, pattern=key)
        for key, limit in limits
    ]


def breaches(limits: list[Rule], profile: ProfileData) -> Iterator[str]:
    """The lines that say which limits are broken. A ValueError if one cannot be checked."""
    comparison = compare(None, profile)
    for rule in limits:
        try:
            (outcome,) = check([rule], comparison)
        except NoSuchFunctionError:
            if rule.limit:
                raise
            _require_loaded(rule, profile)
        else:
            yield from explain(outcome) if outcome.breaches else ()


def _require_loaded(rule: Rule, profile: ProfileData) -> None:
    """A limit of 0 asks that nothing matches, so only the loaded functions can expose a typo."""
    loaded = empty_track(TrackId())._replace(functions=FunctionTable(symbol=list(_loaded())))
    try:
        matching(rule.pattern or "", profile.replace([loaded]))
    except NoSuchFunctionError:
        raise ValueError(
            f"cannot check {rule.text}: no function that is loaded matches;"
            " mend the pattern, or import the function's module"
        ) from None


def _loaded() -> Iterator[Symbol]:
    for each in gc.get_objects():
        if type(each) is FunctionType:
            code = each.__code__
            yield Symbol(code.co_qualname, code.co_filename, code.co_firstlineno, code.co_name)
        elif type(each) is MethodDescriptorType:
            yield without_source(repr(each))
        elif type(each) is BuiltinFunctionType and each.__module__:
            yield without_source(f"<built-in method {each.__module__}.{each.__name__}>")
