"""The worker: the ingest agent writes the shard logs, and each monitor's shard processor applies them."""
