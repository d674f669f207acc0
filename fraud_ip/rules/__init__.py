"""The rules file: its `language`, which reading of it is in force, and the `engine` that counts."""
