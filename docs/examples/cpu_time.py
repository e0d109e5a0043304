"""Leave out waiting, by timing with each thread's CPU clock."""

import time

from spelling import suggest

import fastlsprof

with fastlsprof.Profile(clock="cpu") as profile:
    time.sleep(0.1)
    suggest("pritn")

print(profile.recording().report(sort="total"))
