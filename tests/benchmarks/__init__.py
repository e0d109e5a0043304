"""Speed and memory benchmarks. docs/performance.rst gives the method."""
