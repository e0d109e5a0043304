"""What the front ends share: the options, the life cycle of a run, and the sinks of its result."""
