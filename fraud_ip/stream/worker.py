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

_ROWS, _BYTES = 10_000, 8 * 2**20  # either is enough to make up for a call's fixed cost


@dataclass(frozen=True)
class Task:
    """The function for `mapInArrow`."""

    detector: Detector
    lookup: "Broadcast[Lookup]"
    tags: "Broadcast[Tags]"
    geo: "Broadcast[Geo]"
    alerting: bool
    topic_ids: Mapping[str, str]
    limit: int

    def __call__(self, records: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        longest = 0

        def within_limit() -> Iterator[pa.RecordBatch]:
            nonlocal longest
            for batch in records:  # to the end, for the JVM fails if nobody reads
                longest = max(longest, pc.max(batch["length"]).as_py() or 0)
                if longest <= self.limit:
                    yield batch

        try:
            known = Reference(self.lookup.value, self.tags.value, self.geo.value)
            # Spark sends few rows at a time, since each might be as long as the limit.
            messages = map(self._messages, gathered_batches(within_limit(), _ROWS, _BYTES))
            detections = self.detector.run(known, messages)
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
