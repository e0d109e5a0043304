"""Speed and memory benchmarks. docs/internals/benchmarks.rst gives the method."""
