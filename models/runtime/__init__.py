"""What every monitor's kernels and checkpoints are built from: compilation, hashing, id tables and stored state."""
