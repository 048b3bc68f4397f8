"""Reads and writes files: Parquet, or JSON Lines or CSV, plain or gzip."""
