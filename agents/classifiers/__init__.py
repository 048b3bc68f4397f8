"""File input and output for `driftwire train` and `driftwire score`."""
