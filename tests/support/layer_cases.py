"""Shapes of scopes, played as systrace text or as live scopes.

Parentheses show nesting. The marks fall at 0, 1, 3, 7, 15, ... seconds, so that each gap is a
different power of two, and a value tells exactly which gaps were counted.
"""

import itertools
import re

import fastlsprof
from fastlsprof import _core
from support.scope_recordings import ManualScopes


def marks(shape):
    """Yield each scope's tag where it begins, and "E" for each end. A switch keeps its end."""
    ends = [0]
    for token in re.findall(r"[()]|[^\s(),]+", shape):
        if token == "(":
            ends.append(0)
        elif token == ")":
            yield from "E" * ends.pop()
        else:
            if not token.startswith("[SW]"):
                yield from "E" * ends[-1]
                ends[-1] = 0
            ends[-1] += 1
            yield token
    yield from "E" * ends.pop()


def timed_marks(shape):
    return zip((2**n - 1 for n in itertools.count()), marks(shape), strict=False)


def parse(tag):
    """The action, layer and phase. A name without an underscore is an untagged scope."""
    action, name = re.fullmatch(r"(\[\w+\])?(.*)", tag).groups("")
    layer, phase = name.split("_") if "_" in name else ("", "")
    return action, name, layer, phase


def event(time, text, thread=632, task="my app"):
    return f"{task:>16}-{thread}  (  630) [005] ...1 {time:.6f}: tracing_mark_write: {text}\n"


def trace_of(shape, thread=632):
    lines = []
    for time, mark in timed_marks(shape):
        action, name, layer, phase = parse(mark)
        tag = f"[NN_{layer}_{phase}]" if layer else ""
        text = "E|630" if mark == "E" else f"B|630|{action}{tag}{name}"
        lines.append(event(143802 + time, text, thread))
    return "".join(lines)


def live(shape):
    opened = []
    _core.scopes_set_time(0)
    with ManualScopes() as scopes:
        for time, mark in timed_marks(shape):
            _core.scopes_set_time(time)
            action, name, layer, phase = parse(mark)
            if mark == "E":
                if scope := opened.pop():
                    scope.__exit__(None, None, None)
            elif action == "[SW]":  # a live switch has one end: the first
                opened[-1].switch(phase)
                opened.insert(-1, None)
            else:
                scope = fastlsprof.scope(
                    name, layer=layer or None, phase=phase or None, subtract=action == "[SUB]"
                )
                scope.__enter__()
                opened.append(scope)
    return scopes.recording()


def values_of(layers):
    return {f"{layer or ''}_{phase or ''}": tuple(b) for (layer, phase), b in layers.items()}
