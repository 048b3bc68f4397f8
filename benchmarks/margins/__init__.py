"""The margin monitor's benchmarks. Run each with `python -m benchmarks.margins.NAME`."""
