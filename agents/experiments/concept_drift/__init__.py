"""File input, tables and plots for `driftwire evaluate concepts`."""
