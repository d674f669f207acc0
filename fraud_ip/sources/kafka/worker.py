"""What a Python worker does with its share of a batch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import gathered_batches
from fraud_ip.pipeline.tasks import ShippedBatch
from fraud_ip.sources.kafka.fragments import reassembled

_ROWS, _BYTES = 8000, 8 * 2**20  # either is enough to make up for a call's fixed cost


@dataclass(frozen=True)
class Task:
    """The function for `mapInArrow`."""

    batch: ShippedBatch
    topic_ids: Mapping[str, str]

    def __call__(self, records: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        longest = 0

        def measured(batch: pa.RecordBatch) -> pa.RecordBatch:
            nonlocal longest
            longest = max(longest, pc.max(pc.binary_length(batch["value"])).as_py() or 0)
            return batch

        whole = gathered_batches(map(measured, reassembled(records)), _ROWS, _BYTES)
        return self.batch.stage(map(self._messages, whole), lambda: longest)

    def _messages(self, records: pa.RecordBatch) -> pa.RecordBatch:
        names, ids = pa.array(self.topic_ids.keys()), pa.array(self.topic_ids.values())
        topics = pa.DictionaryArray.from_arrays(records["topic"], names)
        return pa.record_batch(
            {
                "value": records["value"],
                "context": topics,
                "received_at": records["timestamp"],
                "source": topics,
                "source_id": pa.DictionaryArray.from_arrays(records["topic"], ids),
                "source_partition": records["partition"],
                "source_offset": records["offset"],
            }
        )
