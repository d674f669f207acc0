"""Compaction and retention. `schedule` runs them."""
