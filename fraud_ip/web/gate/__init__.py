"""The listener that web servers ask about each request, and that challenges browsers."""
