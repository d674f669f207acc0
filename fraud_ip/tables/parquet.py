"""The tables' Parquet files.

Times are INT96, the one form that Hive 2.3, Hive 4 and Spark all read. Hive shifts such times into
its own zone when parquet-mr wrote them, so every file, also a compacted one, is written here.
"""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from fraud_ip.base.arrays import columns_of
from fraud_ip.errors import FraudIpError
from fraud_ip.tables.definitions import DEFINITIONS, FORMAT
from fraud_ip.tables.layout import REQUESTS
from fraud_ip.tables.row_groups import ROW_GROUP_BYTES, ROWS_A_RUN, row_groups

TIMESTAMP = pa.timestamp("us", "UTC")
_TYPES = {
    "STRING": pa.string(),
    "BINARY": pa.binary(),
    "BOOLEAN": pa.bool_(),
    "INT": pa.int32(),
    "BIGINT": pa.int64(),
    "TIMESTAMP": TIMESTAMP,
}
# Dictionaries and statistics cost more than they save on columns that seldom repeat.
_VARIED = {"record", "record_bytes", "client", "list_entry", "path", "source_offset", "bytes_sent"}
_VARIED |= {"event_time", "received_at"}  # these do repeat, but Snappy finds that sooner
_WITH_STATISTICS = {"source_offset", "batch_id", "is_fraud", "error"}
_PAGE_BYTES = 256 * 2**10  # a page this small is compressed while it is still in the cache
_MOST_ROWS_A_PART = 16_384
_LEAST_ROWS_A_FILTER = 1000


class DamagedFileError(FraudIpError):
    """A file is not the Parquet that was written."""


def schema(table: str) -> pa.Schema:
    """A table's columns, without the partition columns."""
    return pa.schema([(name, _TYPES[kind]) for name, kind, _ in DEFINITIONS[table].columns])


def rows_of(table: str, rows: pa.Table | Mapping[str, pa.Array]) -> pa.Table:
    """The table's columns out of `rows`. A dictionary-encoded one stays so: it writes faster."""
    return pa.table(
        {
            field.name: column if pa.types.is_dictionary(column.type) else column.cast(field.type)
            for field in schema(table)
            for column in [rows[field.name]]
        }
    )


def encode(tables: Iterable[pa.Table]) -> pa.Buffer:
    """One Parquet file of one or more tables that share a schema."""
    sink = pa.BufferOutputStream()
    groups = row_groups(tables)
    first = next(groups)
    with pq.ParquetWriter(
        sink,
        first.schema,
        compression="snappy",
        use_dictionary=[name for name in first.column_names if name not in _VARIED],
        write_statistics=[name for name in first.column_names if name in _WITH_STATISTICS],
        use_deprecated_int96_timestamps=True,
        store_schema=False,
        bloom_filter_options=_bloom_filters(first),
        data_page_size=_PAGE_BYTES,
        write_batch_size=ROWS_A_RUN,
    ) as writer:
        writer.add_key_value_metadata({"fraud_ip.format": str(FORMAT), "writer.time.zone": "UTC"})
        writer.write_table(first)
        for group in groups:
            writer.write_table(group)
    return sink.getvalue()


def _bloom_filters(group: pa.Table) -> dict[str, dict[str, float]] | None:
    """In `requests`, so that a search for one client can pass over most row groups unread."""
    if group.column_names != schema(REQUESTS).names or len(group) < _LEAST_ROWS_A_FILTER:
        return None
    return {"client": {"ndv": len(group), "fpp": 0.05}}


def decode(data: bytes, expected: pa.Schema) -> pa.Table:
    """The rows of a file that `encode` wrote, all at once. A column that it lacks is null."""
    with _opened(data) as file:
        return _conformed(file.read(use_threads=False), expected)


def decode_in_parts(
    data: bytes, expected: pa.Schema, names: Sequence[str] | None = None
) -> Iterator[pa.Table]:
    """The same in one or more parts, none of which is more than a row group.

    With `names`, only those columns are read.

    Earlier releases wrote row groups of 128 MB and more, which are cut by their average row.
    """
    if names is not None:
        expected = pa.schema(map(expected.field, names))
    with _opened(data) as file:
        if not file.metadata.num_rows:
            yield expected.empty_table()
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            fitting = group.num_rows * ROW_GROUP_BYTES // max(group.total_byte_size, 1)
            rows = min(max(fitting, 1), _MOST_ROWS_A_PART)
            for batch in file.iter_batches(rows, [number], names, use_threads=False):
                yield _conformed(pa.Table.from_batches([batch]), expected)


def _conformed(rows: pa.Table, expected: pa.Schema) -> pa.Table:
    if unknown := [name for name in rows.column_names if name not in expected.names]:
        raise DamagedFileError(  # compaction must not drop them
            f"a Parquet file has the unknown column {unknown[0]}; if a later release wrote it,"
            " upgrade"
        )
    present = columns_of(rows)
    columns = [
        present[f.name] if f.name in present else pa.nulls(len(rows), f.type) for f in expected
    ]
    return pa.table(columns, names=expected.names).cast(expected)


@contextlib.contextmanager
def _opened(data: bytes) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(pa.BufferReader(data), coerce_int96_timestamp_unit="us") as file:
            yield file
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DamagedFileError(f"a Parquet file is damaged ({error})") from error
