"""Drops the lines that the producer sends again, or that a scan or `run` has stored.

1. While a batch is staged, the workers note which ranges of which files it has.
2. Nearly always they overlap nothing, and just join the ranges in the commit (`ranges`).
3. Otherwise the batch is read again, and each line in doubt is judged (`verdict`): by a CRC where
   the state has one, and else by the stored rows (`sifting`). What is left is staged anew.

When unsure, a line is stored.
"""
