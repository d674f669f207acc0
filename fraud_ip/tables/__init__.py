"""The tables on storage: their columns and files, `log` that guards them, and how to read them."""
