"""Tell what blocks the event loop from what a request waits for."""

import asyncio
import time

import fastlsprof


async def query_database():
    await asyncio.sleep(0.1)


async def read_settings():
    time.sleep(0.01)  # a mistake: no other request can run meanwhile


async def handle_request():
    await read_settings()
    await query_database()


async def main():
    with fastlsprof.Profile(awaits=True, builtins=False) as profile:
        await asyncio.gather(*(handle_request() for _ in range(5)))
    return profile.recording()


recording = asyncio.run(main())
print(recording.report(sort="self", limit=2))
print(recording.report(sort="suspended", limit=4))
