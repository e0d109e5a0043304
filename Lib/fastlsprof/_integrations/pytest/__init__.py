"""The pytest plugin: a profile of the whole session, and limits and baselines for single tests."""
