"""The programs that driftwire is compared with. Each runs in a separate process."""
