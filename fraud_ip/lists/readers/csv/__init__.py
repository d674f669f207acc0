"""Lists in CSV and other tables of text."""
