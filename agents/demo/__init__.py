"""The demo: generated streams, sent through the whole pipeline."""
