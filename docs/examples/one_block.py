"""Profile one block, and ask pstats who calls its busiest builtin."""

import pstats

from spelling import suggest

import fastlsprof

with fastlsprof.Profile() as profile:
    suggest("enumarate")

stats = pstats.Stats(profile).strip_dirs().sort_stats("tottime")
stats.print_stats(3)
stats.print_callers("builtins.min")
