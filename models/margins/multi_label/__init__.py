"""Monitors a multi-label version as one binary classifier for each label, with one incident for all of them."""
