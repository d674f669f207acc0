"""Opening a log file however it was saved, and knowing it again, for `scan` and the producer."""
