"""Gets a query's rows, or its error, out of Spark."""

import contextlib
from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from fraud_ip.errors import UsageError
from fraud_ip.infra.jvm import gateway


@contextlib.contextmanager
def query_errors() -> Iterator[None]:
    """Report bad SQL as bad usage and any other Spark failure as a failure, without a trace."""
    with gateway.transient_errors("the query failed"):
        try:
            yield
        except AnalysisException as error:
            raise UsageError(gateway.root_cause(error)) from error


def batches(frame: DataFrame) -> Iterator[pa.RecordBatch]:
    """The rows in order, in Arrow batches of a bounded size.

    The driver takes a whole partition at a time. Spark sizes those by their stored bytes, and long
    lines are hundreds of times that once unpacked, so they travel compressed.
    """

    def compress(plain: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in plain:
            sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd")
            with pa.ipc.new_stream(sink, batch.schema, options=options) as stream:
                stream.write_batch(batch)
            yield pa.record_batch({"batch": [sink.getvalue().to_pybytes()]})

    if not frame.columns:
        return
    numbered = frame.toDF(*(f"c{index}" for index in range(len(frame.columns))))
    compressed = numbered.mapInArrow(compress, "batch binary")
    for (data,) in compressed.toLocalIterator(prefetchPartitions=True):
        for batch in pa.ipc.open_stream(data):
            yield batch.rename_columns(frame.columns)


def to_arrow(frame: DataFrame) -> pa.Table:
    """All rows of a result that fits in memory."""
    if found := list(batches(frame)):
        return pa.Table.from_batches(found)
    # Only a batch has Arrow's types, and each Spark converts a schema by another call.
    nulls = (F.lit(None).cast(field.dataType).alias(field.name) for field in frame.schema)
    return to_arrow(frame.sparkSession.range(1, numPartitions=1).select(*nulls)).slice(0, 0)
