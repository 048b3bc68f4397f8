"""Converts a prediction's `text` and `embedding`. An unusable value becomes null, and never rejects a scored record."""
