"""Sample a run, and print the lines where it spends its time."""

from spelling import suggest

import fastlsprof

with fastlsprof.Sampler() as sampler:
    for _ in range(50):
        suggest("enumarate")
print(sampler.recording().report(lines=True, limit=4))
