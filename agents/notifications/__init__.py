"""Decides which alerts page, queues them in SQL, and sends them to the URLs in `DRIFTWIRE_NOTIFY`."""
