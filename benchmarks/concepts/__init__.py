"""The concept monitor's benchmarks. Run each with `python -m benchmarks.concepts.NAME`."""
