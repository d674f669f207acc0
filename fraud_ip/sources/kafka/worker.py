"""How a Python worker makes messages of its share of a batch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pyspark import Accumulator, AccumulatorParam

from fraud_ip.base.arrays import gathered_batches
from fraud_ip.infra.runners import Batches
from fraud_ip.sources.kafka.fragments import reassembled

_ROWS, _BYTES = 8000, 8 * 2**20  # either is enough to make up for a call's fixed cost


class Greatest(AccumulatorParam[int]):
    def zero(self, value: int) -> int:
        return 0

    def addInPlace(self, value1: int, value2: int) -> int:
        return max(value1, value2)


@dataclass(frozen=True)
class Decoder:
    topic_ids: Mapping[str, str]
    #: It gets the length of the longest message.
    longest: "Accumulator[int]"

    def __call__(self, fragments: Iterator[pa.RecordBatch]) -> list[Batches]:
        return [map(self._messages, gathered_batches(reassembled(fragments), _ROWS, _BYTES))]

    def _messages(self, records: pa.RecordBatch) -> pa.RecordBatch:
        self.longest.add(pc.max(pc.binary_length(records["value"])).as_py() or 0)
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
