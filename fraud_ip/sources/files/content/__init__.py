"""A log's bytes and lines, however it was saved, for `scan` and the producer."""
