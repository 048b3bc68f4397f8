"""Runs a monitor over records in event-time order, for the worker and for `replay` alike."""
