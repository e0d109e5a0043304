"""Files, terminals, threads, executables and other processes."""
