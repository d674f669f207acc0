"""`stream` and `scan`. Each gives the loop a source and a runner."""
