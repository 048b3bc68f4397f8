"""Real servers on loopback, which tests and benchmarks start, stop and kill."""
