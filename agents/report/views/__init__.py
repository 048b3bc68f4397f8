"""One view for each monitor: how its tables and incidents appear in report.html and in `explain`."""
