"""Messages in, rows out. Nothing here reads a clock, touches storage or keeps state."""
