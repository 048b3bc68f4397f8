"""The functions and classes that `import driftwire` exposes."""
