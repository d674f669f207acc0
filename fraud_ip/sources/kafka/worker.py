"""How a Python worker makes messages of its share of a batch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import Accumulator, AccumulatorParam

from fraud_ip.base.arrays import Integers, Mask, gathered_batches
from fraud_ip.infra.runners import Batches
from fraud_ip.sources.files.lines import lies_in
from fraud_ip.sources.files.origins import key_text
from fraud_ip.sources.kafka.fragments import reassembled
from fraud_ip.sources.kafka.repeats.headers import unpack
from fraud_ip.sources.kafka.repeats.ranges import Sent, sent_in

_ROWS, _BYTES = 32_000, 6 * 2**20  # either is enough to make up for a call's fixed cost


#: By the topic's place in the settings and the partition: the first and last offsets of runs.
Dropped = Mapping[tuple[int, int], Sequence[tuple[int, int]]]
#: By the topic, partition and offset of their first record, so a task may report them twice.
Ranges = dict[tuple[int, int, int], Sent]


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
    #: It gets the ranges of files that the messages have.
    sent: "Accumulator[Ranges]"
    dropped: Dropped

    def __call__(self, fragments: Iterator[pa.RecordBatch]) -> list[Batches]:
        return [map(self._messages, gathered_batches(reassembled(fragments), _ROWS, _BYTES))]

    def _messages(self, records: pa.RecordBatch) -> pa.RecordBatch:
        self.longest.add(pc.max(pc.binary_length(records["value"])).as_py() or 0)
        places = [np.asarray(records[name]) for name in ("topic", "partition", "offset")]
        keys, numbers = self._in_files(records["origin"], places)
        names, ids = pa.array(self.topic_ids.keys()), pa.array(self.topic_ids.values())
        topics = pa.DictionaryArray.from_arrays(records["topic"], names)
        messages = pa.record_batch(
            {
                "value": records["value"],
                "context": topics,
                "received_at": records["timestamp"],
                "source": topics,
                "source_id": pa.DictionaryArray.from_arrays(records["topic"], ids),
                "source_partition": records["partition"],
                "source_offset": records["offset"],
                "origin": records["origin"],
                "file_key": keys,
                "file_line": numbers,
            }
        )
        return messages.filter(~self._is_dropped(*places)) if self.dropped else messages

    def _in_files(
        self, headers: pa.BinaryArray, places: list[Integers]
    ) -> tuple[pa.Array, pa.Array]:
        """Each record's `file_key` and `file_line`."""
        origins, is_known = unpack(headers)
        if not len(rows := np.flatnonzero(is_known)):
            return pa.nulls(len(headers), pa.string()), pa.nulls(len(headers), pa.int64())
        topics, partitions, offsets = (each[rows] for each in places)
        runs = sent_in(origins[rows])
        self.sent.add(
            {(int(topics[n]), int(partitions[n]), int(offsets[n])): own for n, own in runs}
        )
        keys = pa.array(np.ascontiguousarray(origins["key"]), mask=~is_known).dictionary_encode()
        texts = pa.array(map(key_text, keys.dictionary.to_pylist()), pa.string())
        return texts.take(keys.indices), pa.array(
            np.ascontiguousarray(origins["line"]), mask=~is_known
        )

    def _is_dropped(self, topics: Integers, partitions: Integers, offsets: Integers) -> Mask:
        found = np.zeros(len(offsets), np.bool_)
        for (topic, partition), runs in self.dropped.items():
            if len(own := np.flatnonzero((topics == topic) & (partitions == partition))):
                found[own] = lies_in(offsets[own], runs)
        return found
