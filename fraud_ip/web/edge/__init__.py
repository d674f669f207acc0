"""The routes that web servers and firewalls ask. They answer from memory."""
