"""Presents stored results: report.html, the output of `explain` and `concepts`, and alerts in the terminal."""
