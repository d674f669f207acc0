"""Messages go from the JVM to a Python worker in fragments, which bounds the bytes sent at a time.

Spark 3.5 can bound only the rows. Spark 4 can bound the bytes, but by measuring after every row,
which is a quarter of the JVM's work. Nearly every message is one fragment, and a long one costs no
more than its own bytes.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from fraud_ip.base.arrays import Spans, as_mask, only

FRAGMENT_BYTES = 2**11
FRAGMENTS_AT_A_TIME = 2**13


def fragmented(messages: DataFrame, others: Iterable[str]) -> DataFrame:
    """A row for each fragment of `value`, with `has_more` and the `others`, which are SQL."""
    size = FRAGMENT_BYTES
    is_long = f"length(value) > {size}"
    starts = f"explode(if({is_long}, sequence(1, length(value), {size}), array(1))) AS start"
    return messages.selectExpr("*", starts).selectExpr(
        f"if({is_long}, substring(value, start, {size}), value) AS value",
        f"coalesce(length(value), 0) >= start + {size} AS has_more",
        *others,
    )


def reassembled(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A row for each message again."""
    unfinished: list[pa.RecordBatch] = []
    for batch in batches:
        lasts = np.flatnonzero(~as_mask(batch["has_more"]))
        if len(lasts) == len(batch) and not unfinished:
            yield batch
            continue
        end = lasts[-1] + 1 if len(lasts) else 0
        if end:
            yield _joined(pa.concat_batches([*unfinished, batch[:end]]))
            unfinished = []
        if end < len(batch):
            unfinished.append(batch[end:])


def _joined(fragments: pa.RecordBatch) -> pa.RecordBatch:
    """A message's fragments lie end to end, so only the offsets between them have to go."""
    lasts = np.flatnonzero(~as_mask(fragments["has_more"]))
    spans, messages = Spans.of(fragments["value"]), fragments.take(lasts)
    bounds = np.append(spans.starts[0], spans.ends[lasts]).astype(np.int32)
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(spans.data)]
    values = pa.Array.from_buffers(pa.binary(), len(lasts), buffers)
    return messages.set_column(0, "value", only(as_mask(messages["value"].is_valid()), values))
