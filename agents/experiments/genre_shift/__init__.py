"""`driftwire evaluate margins` and `driftwire tune`."""
