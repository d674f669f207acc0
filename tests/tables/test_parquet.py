"""Files and compaction are bounded by decoded bytes, however well the lines compress."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fraud_ip.tables import parquet
from fraud_ip.tables.layout import FRAUD, Partition
from fraud_ip.tables.log.commit import Counts, StagedFile
from tests.support.warehouse import HOUR, compact, recovered

MB = 2**20
LONG = 32_000
SCHEMA = parquet.schema(FRAUD)
COUNTING_POOL = pa.proxy_memory_pool(pa.default_memory_pool())  # it must outlive its buffers


def rows_with(**given):
    count = len(next(iter(given.values())))
    columns = {field.name: pa.nulls(count, field.type) for field in SCHEMA}
    return parquet.rows_of(FRAUD, columns | {"source_offset": pa.array(range(count))} | given)


def long_lines(count):
    return pa.array([f"{n:08}".ljust(LONG, "a") for n in range(count)])


def struct_at(data, at):
    """The integers of a struct in Thrift's compact protocol, by field, and where it ends."""
    fields, number = {}, 0
    while head := data[at]:
        number, kind, at = number + (head >> 4), head & 15, at + 1
        if kind == 12:
            _, at = struct_at(data, at)
        elif kind > 2:  # 1 and 2 are the booleans
            value = shift = 0
            while True:
                value, shift, at = value | (data[at] & 127) << shift, shift + 7, at + 1
                if data[at - 1] < 128:
                    break
            fields[number] = value >> 1
            at += value if kind == 8 else 0
    return fields, at + 1


def page_sizes(data):
    """Each page's uncompressed bytes, from the page headers, which pyarrow does not show."""
    metadata = pq.read_metadata(pa.BufferReader(data))
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            at = chunk.dictionary_page_offset or chunk.data_page_offset
            end = at + chunk.total_compressed_size
            while at < end:
                header, at = struct_at(data, at)
                at += header[3]
                yield header[2]
            assert at == end


def group_sizes(data):
    file = pq.ParquetFile(pa.BufferReader(data))
    return [file.read_row_group(n).nbytes for n in range(file.num_row_groups)]


SHAPES = {
    "long lines": lambda: {"record": long_lines(1500)},
    "long lines among many short ones": lambda: {
        "record": pa.concat_arrays([pa.array(["short"] * 99_000), long_lines(1500)])
    },
    "one long value, repeated": lambda: {"user_agent": pa.array(["a" * LONG] * 1500)},
    "long values that fill Parquet's dictionary": lambda: {"user_agent": long_lines(1500)},
    "a dictionary of one long value": lambda: {
        "user_agent": pa.DictionaryArray.from_arrays(np.zeros(1500, np.int32), ["a" * LONG])
    },
    "a large dictionary, and nulls": lambda: {
        "user_agent": pa.concat_arrays(
            [long_lines(1500), pa.nulls(9, pa.string())]
        ).dictionary_encode()
    },
}


@pytest.mark.parametrize("shape", SHAPES)
def test_pages_and_row_groups_are_bounded_and_hold_every_row(shape):
    rows = rows_with(**SHAPES[shape]())
    data = parquet.encode([rows.slice(0, 7), rows.slice(7)]).to_pybytes()
    assert max(page_sizes(data)) <= 2.1 * MB
    assert 15 * MB < max(group_sizes(data)) <= 17 * MB
    assert parquet.decode(data, SCHEMA).equals(rows.cast(SCHEMA))


def test_a_row_larger_than_a_row_group_has_one_to_itself():
    rows = rows_with(record=pa.array(["a" * 17 * MB, "b", "c", "d" * 17 * MB]))
    file = pq.ParquetFile(pa.BufferReader(parquet.encode([rows])))
    groups = map(file.read_row_group, range(file.num_row_groups))
    assert [group["source_offset"].to_pylist() for group in groups] == [[0], [1, 2], [3]]


def test_a_file_without_rows_can_be_written_again():
    data = parquet.encode([SCHEMA.empty_table()]).to_pybytes()
    again = parquet.encode(parquet.decode_in_parts(data, SCHEMA)).to_pybytes()
    assert parquet.decode(again, SCHEMA).num_rows == 0


def test_compaction_holds_a_few_row_groups_of_files_that_decode_to_far_more(disk):
    sink = pa.BufferOutputStream()  # one row group of 128 MB, as the first release wrote it
    pq.write_table(rows_with(record=long_lines(4000)), sink, use_dictionary=False)
    data, writer, partition = (
        sink.getvalue().to_pybytes(),
        recovered(disk),
        Partition.at(FRAUD, HOUR),
    )
    for _ in range(2):
        disk.write(path := f"{writer.new_staging()}/file", data)
        writer.add_rows("batch", writer.state, [StagedFile(path, partition, 4000)], Counts())

    default = pa.default_memory_pool()
    pa.set_memory_pool(COUNTING_POOL)
    try:
        assert compact(writer).compacted == 1
    finally:
        pa.set_memory_pool(default)
    assert 16 * MB < COUNTING_POOL.max_memory() < 120 * MB
    (merged,) = (disk.read(f"{partition.home}/{file.name}") for file in disk.list(partition.home))
    assert pq.read_metadata(pa.BufferReader(merged)).num_rows == 8000
    assert max(group_sizes(merged)) <= 17 * MB
