"""Measures the CPU time, latency and memory of driftwire and its baselines. `make bench` runs it."""
