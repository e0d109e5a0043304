"""Two requests share an event loop, and only one of them is recorded."""

import asyncio

import fastlsprof


async def query_database():
    await asyncio.sleep(0.1)


def render_page():
    return sum(range(2_000_000))


async def show_order():
    with fastlsprof.Sampler(context=True) as sampler:
        await query_database()
        render_page()
    print(sampler.recording().report("tree"))


async def other_request():
    sum(range(2_000_000))


async def main():
    await asyncio.gather(show_order(), other_request())


asyncio.run(main())
