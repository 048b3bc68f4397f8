"""Decides what a version's scores mean, once, from its warm-up or a setting, and reads each record accordingly."""
