"""The rules file: its language, and which reading of it is in force."""
