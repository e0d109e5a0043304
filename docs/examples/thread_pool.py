"""Give each job of a thread pool a profile of its own."""

import pstats
from concurrent.futures import ThreadPoolExecutor

from spelling import suggest

import fastlsprof


def handle(typo):
    with fastlsprof.Profile(threads="current") as profile:
        suggest(typo)
    functions = pstats.Stats(profile).get_stats_profile().func_profiles
    return f"{typo}: {functions['suggest'].ncalls} call of suggest"


with ThreadPoolExecutor() as pool:
    for line in pool.map(handle, ["enumarate", "isinstnace", "pritn"]):
        print(line)
