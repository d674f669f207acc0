"""The commands that override decisions, or export them."""
