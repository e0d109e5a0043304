"""Find the slowest line of one call."""

from receipts import RECEIPTS, monthly_totals

import fastlsprof

with fastlsprof.Profile(lines=True) as profile:
    monthly_totals(RECEIPTS)

recording = profile.recording()
print(recording.report("source"))

lines = [line for line in recording.lines.functions if line.name == "monthly_totals"]
slowest = max(lines, key=lambda line: line.total_time)
print(f"Line {slowest.line} ran {slowest.calls} times.")
