"""A view before and after it gains a query for each row."""

import fastlsprof
from fastlsprof._model.data import Info, ProfileData
from support.page_recordings import track_of

ORM = """\
def execute(): now[0] += 10
def query(): execute()
def books(): query()
def author(): query()
def render(node): author() if node is None else loop(node)
def loop(nodes):
    for node in nodes: render(node)
"""
VIEW = """\
def main(): view()
def view():
    books()
"""
N_PLUS_ONE = VIEW + "    for _ in range(5): author()\n"


def record(source, checkout="/app", tree=True, **options):
    """Run main() with a clock of milliseconds that only a query moves."""
    now = [0]
    names = {"now": now}
    exec(compile(ORM, "/env/site-packages/orm.py", "exec"), names)
    exec(compile(source, f"{checkout}/views.py", "exec"), names)
    profile = fastlsprof.Profile(lambda: now[0], 0.001, builtins=False, tree=tree, **options)
    profile.runcall(names["main"])
    return ProfileData(profile.recording()._data.tracks, Info())


def of_symbols(*symbols):
    return ProfileData([track_of([(0, symbol, 1) for symbol in symbols])], Info())
