"""The commands that ask the tables or the lists."""
