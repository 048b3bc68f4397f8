"""Measures how a new version differs from the established one. `incidents.version_comparison` reports it."""
