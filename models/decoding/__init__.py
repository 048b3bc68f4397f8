"""Decodes producers' values and tables into validated Arrow batches."""
