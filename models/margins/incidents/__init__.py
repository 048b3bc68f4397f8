"""Turns the detectors' alarms into findings: when a change began, what it consists of, and how severe it is."""
