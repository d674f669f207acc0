"""What a Python worker does with its share of a batch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pyspark import Broadcast

from fraud_ip.base.arrays import gathered_batches
from fraud_ip.detect.detector import Detector, Reference
from fraud_ip.errors import UnavailableError
from fraud_ip.geo.index import Geo
from fraud_ip.ingest import staging
from fraud_ip.ingest.tasks import as_lines, freeze_heap
from fraud_ip.lookup import Lookup
from fraud_ip.lookup.tags import Tags
from fraud_ip.stream.fragments import reassembled

_ROWS, _BYTES = 8000, 8 * 2**20  # either is enough to make up for a call's fixed cost


@dataclass(frozen=True)
class Task:
    """The function for `mapInArrow`."""

    detector: Detector
    lookup: "Broadcast[Lookup]"
    tags: "Broadcast[Tags]"
    geo: "Broadcast[Geo]"
    alerting: bool
    topic_ids: Mapping[str, str]

    def __call__(self, records: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        longest = 0

        def measured(batch: pa.RecordBatch) -> pa.RecordBatch:
            nonlocal longest
            longest = max(longest, pc.max(pc.binary_length(batch["value"])).as_py() or 0)
            return batch

        try:
            known = Reference(self.lookup.value, self.tags.value, self.geo.value)
            whole = gathered_batches(map(measured, reassembled(records)), _ROWS, _BYTES)
            detections = self.detector.run(known, map(self._messages, whole))
            yield from as_lines(staging.encode(detections, self.alerting), lambda: longest)
        except (OSError, UnavailableError) as error:  # the driver retries only this name
            raise UnavailableError(str(error)) from None
        freeze_heap()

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
