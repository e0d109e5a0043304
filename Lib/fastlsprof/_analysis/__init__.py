"""Analyses: each maps profiles to a profile, or to the findings that an output shows."""
