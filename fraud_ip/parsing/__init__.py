"""Lines of access logs to columns: `parser` reads who asked, when, and for what."""
