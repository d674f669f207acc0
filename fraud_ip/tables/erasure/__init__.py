"""Erasing a client or an account. `pipeline/erasing/` takes the steps, each of which is a commit.

A line of theirs leaves every table, and `erased` keeps its place. By that the audit knows that the
line is not lost, and a copy of its log is still known as one.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.hashing import hash_text

ERASED_LINE = "erased "


def as_erased(lines: pa.BinaryArray) -> pa.BinaryArray:
    """What stands for each line: 16 bits of its hash, far too few to tell whose it was."""
    digits = pa.array(hash_text(lines) & np.uint64(0xFFFF)).cast(pa.string())
    return pc.binary_join_element_wise(ERASED_LINE, digits, "").cast(pa.binary())
