"""Access logs: `files` opens them, and `parser` reads who asked, when, and for what."""
