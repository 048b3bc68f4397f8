"""Turns the batch kernel's signals into incidents. This is plain Python, since signals are rare."""
