"""From a detection to an incident: tracked changes, their severity, explanation and summary."""
