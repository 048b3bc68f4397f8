"""Compares a candidate model's predictions with a reference's as two whole samples, for `replay --fail-on`."""
