"""tag() labels the samples of an ordinary sampler."""

import asyncio
import inspect

import pytest

import fastlsprof
from fastlsprof import tag
from support.sampled import has, in_child, nap, needs_sampling, new_sampler, read, read_when

pytestmark = needs_sampling


def tags_of(recording, name):
    return [
        dict(track.tags)
        for track in recording._data.tracks
        if any(symbol.plain_name == name for symbol in track.functions.symbol)
    ]


def has_all(*names):
    return lambda recording: all(tags_of(recording, name) for name in names)


def test_tags_nest_and_end():
    def inner():
        nap()

    def outer():
        nap()

    def after():
        nap()

    def work():
        with tag(route="/a", tenant=1):
            with tag(tenant=2):
                inner()
            outer()
        after()

    recording = read_when(new_sampler(threads="current"), has_all("inner", "outer", "after"), work)
    assert {"route": "/a", "tenant": "2"} in tags_of(recording, "inner")
    assert {"route": "/a", "tenant": "1"} in tags_of(recording, "outer")
    assert {} in tags_of(recording, "after")
    assert {track.name for track in recording._data.tracks} == {"MainThread"}


def test_tags_follow_tasks_and_threads():
    def in_thread():
        nap()

    async def child():
        await asyncio.sleep(0)
        nap()

    async def untagged():
        await asyncio.sleep(0)
        nap()

    @tag(route="/a")
    async def request():
        await asyncio.gather(child(), asyncio.to_thread(in_thread))

    async def main():
        await asyncio.gather(request(), untagged(), request())

    enough = has_all("child", "in_thread", "untagged")
    recording = read_when(new_sampler(), enough, lambda: asyncio.run(main()))
    assert inspect.iscoroutinefunction(request)
    assert tags_of(recording, "child") == [{"route": "/a"}]
    assert all(tags == {"route": "/a"} for tags in tags_of(recording, "in_thread"))
    assert tags_of(recording, "untagged") == [{}]


def test_a_decorated_function_keeps_its_name_result_and_exception():
    @tag(job="divide")
    def divide(by):
        nap()
        return 6 // by

    assert (divide.__name__, divide(by=2)) == ("divide", 3)
    with pytest.raises(ZeroDivisionError):
        divide(0)
    assert tags_of(read_when(new_sampler(), has("nap")), "nap") == [{}]
    recording = read_when(new_sampler(), has("nap"), lambda: divide(1))
    assert {"job": "divide"} in tags_of(recording, "nap")


def test_a_stack_never_has_the_tag_of_the_moment_before():
    """No tag comes twice, and each is open on two lines of its own."""
    source = "".join(f"with tags[{n}]:\n sum(range(300))\n" for n in range(500))
    code, tags = compile(source, "tagged.py", "exec"), [tag(n=n) for n in range(500)]
    for _ in range(10):
        with fastlsprof.Sampler(0.00001, capacity=50_000, threads="current") as sampler:
            exec(code, {"tags": tags})
        for track in read(sampler)._data.tracks:
            for _, n in track.tags:
                rows = zip(track.lines.function[1:], track.lines.line[1:], strict=True)
                lines = {line for f, line in rows if track.functions.symbol[f].file == "tagged.py"}
                assert lines <= {2 * int(n) + 1, 2 * int(n) + 2}


def test_a_context_sampler_works_among_tags():
    with tag(route="/a"):
        read_when(sampler := new_sampler(context=True), has("nap"))
    assert tags_of(read(sampler), "nap") == [{}]


@pytest.mark.parametrize("thing", [lambda: (yield), int, 3])
def test_what_cannot_be_decorated(thing):
    with pytest.raises(TypeError):
        tag(a=1)(thing)


def test_the_first_use_under_a_running_sampler_and_the_limit():
    words = in_child("""
    with Sampler() as sampler:
        for number in range(10_000):
            with fastlsprof.tag(n=number): pass
        with fastlsprof.tag(n=9_999): until_seen(sampler, one)
        print(any(code == "too-many-tags" for code, _ in sampler.recording()._data.info.notes))
        with fastlsprof.tag(n=10_000), fastlsprof.tag(m=1): until_seen(sampler, two)
    data = sampler.recording()._data
    print(any(code == "too-many-tags" for code, _ in data.info.notes))
    print({(("n", "9999"),), (("tags", "<too many>"),)} <= {track.tags for track in data.tracks})
    """)
    assert words == ["False", "True", "True"]
