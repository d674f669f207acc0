"""Lists in JSON."""
