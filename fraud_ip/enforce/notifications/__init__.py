"""Digests for people, sent through Apprise."""
