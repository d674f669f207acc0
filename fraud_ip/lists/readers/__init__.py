"""From a list's bytes to its entries. `reading` chooses the reader."""
