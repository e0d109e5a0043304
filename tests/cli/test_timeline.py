"""--timeline, and --context, which gives it a track for each task."""

import json

import pytest


def test_each_task_is_a_track_of_the_timeline(folder):
    folder.write("""
        import asyncio
        async def fetch(): await asyncio.sleep(0)
        async def main():
            await asyncio.gather(*(asyncio.create_task(fetch(), name=n) for n in "ab"))
        asyncio.run(main())
    """)
    options = "--context", "--mine", "-o", "out.trace.json"
    assert folder.profile(*options, "app.py") == (0, "", "")
    events = json.loads((folder.path / "out.trace.json").read_bytes())["traceEvents"]
    tasks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    fetches = [tasks[e["tid"]] for e in events if e["name"].startswith("fetch ")]
    assert sorted(fetches) == ["a", "a", "b", "b"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--timeline-calls", "0"], "must be at least 1"),
        (["--timeline", "--sample"], "--timeline cannot go with --sample"),
        (["--timeline", "--clock", "cpu"], "--clock cpu cannot go with --timeline"),
    ],
)
def test_options_that_conflict(folder, options, words):
    folder.write("print('ran')")
    status, output, errors = folder.profile(*options, "app.py")
    assert (status, output) == (2, "") and words in errors
