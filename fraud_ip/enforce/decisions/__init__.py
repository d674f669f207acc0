"""Is this client blocked now, and why? Every command asks here. See docs/blocking.md."""
