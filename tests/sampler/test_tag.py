"""tag() labels the samples of an ordinary sampler."""

import asyncio
import inspect

import pytest

from fastlsprof import tag
from support.sampled import (
    in_child,
    needs_sampling,
    new_sampler,
    one,
    read_timed,
    recorded,
    timed_sampler,
    two,
    wait_until,
)

pytestmark = needs_sampling


def tags_of(recording, name):
    return [
        dict(track.id.tags)
        for track in recording._data.tracks
        if any(symbol.plain_name == name for symbol in track.functions.symbol)
    ]


def test_tags_nest_and_end():
    def after(sampler):
        sampler.sample_now()

    with new_sampler(threads="current") as sampler:
        with tag(route="/a", tenant=1):
            with tag(tenant=2):
                one(sampler)
            two(sampler)
        after(sampler)
    recording = sampler.recording()
    assert tags_of(recording, "one") == [{"route": "/a", "tenant": "2"}]
    assert tags_of(recording, "two") == [{"route": "/a", "tenant": "1"}]
    assert tags_of(recording, "after") == [{}]
    assert {track.name for track in recording._data.tracks} == {"MainThread"}


def test_tags_follow_tasks_and_threads():
    async def child():
        await asyncio.sleep(0)
        one(sampler)

    async def untagged():
        await asyncio.sleep(0)
        sampler.sample_now()

    @tag(route="/a")
    async def request():
        await asyncio.create_task(child())

    @tag(route="/b")
    async def in_thread():
        await asyncio.to_thread(two, sampler)

    async def main():
        await asyncio.gather(request(), untagged(), request())
        await in_thread()

    with new_sampler() as sampler:
        asyncio.run(main())
    recording = sampler.recording()
    assert inspect.iscoroutinefunction(request)
    assert tags_of(recording, "child") == [{"route": "/a"}]
    assert tags_of(recording, "two") == [{"route": "/b"}]
    assert tags_of(recording, "untagged") == [{}]


def test_a_decorated_function_keeps_its_name_result_and_exception():
    @tag(job="divide")
    def divide(by):
        one(sampler)
        return 6 // by

    with new_sampler() as sampler:
        assert (divide.__name__, divide(by=2)) == ("divide", 3)
        with pytest.raises(ZeroDivisionError):
            divide(0)
        two(sampler)
    assert tags_of(sampler.recording(), "one") == [{"job": "divide"}]
    assert tags_of(sampler.recording(), "two") == [{}]


def test_a_stack_never_has_the_tag_of_the_moment_before():
    """The timer races with the thread. No tag comes twice, and each is open on two lines."""
    source = "".join(f"with tags[{n}]:\n sum(range(300))\n" for n in range(500))
    code, tags = compile(source, "tagged.py", "exec"), [tag(n=n) for n in range(500)]
    checked = []

    def check_every_sample_of_a_run():
        with timed_sampler(0.00001, threads="current") as sampler:
            exec(code, {"tags": tags})
        for track in read_timed(sampler)._data.tracks:
            for _, n in track.id.tags:
                rows = zip(track.lines.function[1:], track.lines.line[1:], strict=True)
                lines = {line for f, line in rows if track.functions.symbol[f].file == "tagged.py"}
                assert lines <= {2 * int(n) + 1, 2 * int(n) + 2}
                checked.append(n)
        return checked

    for _ in range(10):
        wait_until(check_every_sample_of_a_run)


def test_a_context_sampler_works_among_tags():
    with tag(route="/a"):
        recording = recorded(context=True)
    assert tags_of(recording, "one") == [{}]


@pytest.mark.parametrize("thing", [lambda: (yield), int, 3])
def test_what_cannot_be_decorated(thing):
    with pytest.raises(TypeError):
        tag(a=1)(thing)


def test_the_first_use_under_a_running_sampler_and_the_limit():
    words = in_child("""
    with Sampler() as sampler:
        for number in range(10_000):
            with fastlsprof.tag(n=number): pass
        with fastlsprof.tag(n=9_999): one(sampler)
        print(any(n.code == "too-many-tags" for n in sampler.recording()._data.info.notes))
        with fastlsprof.tag(n=10_000), fastlsprof.tag(m=1): two(sampler)
    data = sampler.recording()._data
    print(any(n.code == "too-many-tags" for n in data.info.notes))
    print({(("n", "9999"),), (("tags", "<too many>"),)} <= {track.id.tags for track in data.tracks})
    """)
    assert words == ["False", "True", "True"]
