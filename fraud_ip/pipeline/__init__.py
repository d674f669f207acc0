"""From a source's batch to a commit. Start at `loop.py`."""
