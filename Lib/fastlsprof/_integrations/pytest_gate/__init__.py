"""Limits and baselines for single tests under pytest."""
