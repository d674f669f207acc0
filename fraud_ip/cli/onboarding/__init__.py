"""The commands for a first try."""
