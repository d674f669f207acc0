"""The rules file's YAML, a module for each of its parts."""
