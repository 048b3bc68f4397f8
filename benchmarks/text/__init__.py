"""Benchmarks of the input monitor. docs/methods/inputs.md has their commands and results."""
