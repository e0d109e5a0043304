"""Another process: sampling it from outside, or having it record itself."""
