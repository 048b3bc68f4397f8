"""Converts other producers' JSON structures to driftwire's record types."""
