"""Cutting, matching and decoding whole arrays of text."""
