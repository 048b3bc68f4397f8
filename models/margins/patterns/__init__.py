"""What recurs is normal: near-duplicate requests, batch jobs, and cycles of hours or days."""
