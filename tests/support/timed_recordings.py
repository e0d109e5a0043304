"""Exact recordings of small programs, for the tests of text views."""

import fastlsprof
from fastlsprof._model.data import Info
from support.model import recording_of

PROGRAM = """\
def leaf(): now[0] += 10
def light(): now[0] += 1; leaf()
def heavy(): now[0] += 900; leaf(); leaf()
def down(n): now[0] += 20; n and down(n - 1)
def tiny(): now[0] += 1
def main(): now[0] += 8; light(); heavy(); down(2); tiny()
"""


def record(source=PROGRAM, file="/src/app.py", tree=True):
    """Run main() with a clock of milliseconds that only the program moves."""
    now = [0]
    names = {"now": now}
    exec(compile(source, file, "exec"), names)
    profile = fastlsprof.Profile(lambda: now[0], 0.001, builtins=False, tree=tree)
    profile.runcall(names["main"])
    return recording_of(profile.recording()._data.tracks, Info())
