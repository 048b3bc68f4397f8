"""Embeddings as bit sketches: the history of recent ones, and what is detected from it."""
