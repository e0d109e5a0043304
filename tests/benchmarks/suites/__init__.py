"""Each module here is a suite: its run(options) yields the tables, targets and notes to print."""
