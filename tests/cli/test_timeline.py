"""--timeline, and --context, which gives it a track for each task."""

import pytest

import fastlsprof


def test_each_task_is_a_track_of_the_timeline(folder):
    folder.write("""
        import asyncio
        async def fetch(): await asyncio.sleep(0)
        async def main():
            await asyncio.gather(*(asyncio.create_task(fetch(), name=n) for n in "ab"))
        asyncio.run(main())
    """)
    options = "--context", "--timeline", "--mine", "-o", "out.prof"
    assert folder.profile(*options, "app.py") == (0, "", "")
    tracks = {t.name: t for t in fastlsprof.load(folder.path / "out.prof")._data.tracks}
    for name in "ab":
        names = [tracks[name].functions.symbol[row].name for row in tracks[name].spans.function]
        assert names.count("fetch") == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--timeline-calls", "0"], "must be at least 1"),
        (["--timeline", "--sample"], "--timeline cannot go with --sample"),
        (["--timeline", "--clock", "cpu"], "a timeline cannot go with clock='cpu'"),
    ],
)
def test_options_that_conflict(folder, options, words):
    folder.write("print('ran')")
    status, output, errors = folder.profile(*options, "app.py")
    assert (status, output) == (2, "") and words in errors
