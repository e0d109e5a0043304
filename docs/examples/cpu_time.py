"""Leave out waiting, by timing with the thread's CPU clock."""

import time

from spelling import suggest

import fastlsprof

with fastlsprof.Profile(time.thread_time_ns, 1e-9, threads="current") as profile:
    time.sleep(0.1)
    suggest("pritn")

profile.print_stats("cumulative")
