"""Reading the tables' files in this process, without Spark."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.infra.storage import Storage
from fraud_ip.tables import layout, parquet
from fraud_ip.tables.layout import Partition
from fraud_ip.tables.log.commit import ADDING, Commit, State


def files_of(storage: Storage, state: State, partition: Partition) -> list[str]:
    """The paths of the files that commits have put in a partition."""
    folder = state.folder(partition)
    files = layout.data_files(storage, folder)
    return [f"{folder}/{file.name}" for file in files if layout.rows_in(file.name)]


def read(
    storage: Storage, table: str, paths: Iterable[str], names: Sequence[str] | None = None
) -> Iterator[pa.Table]:
    """The files' rows, in parts of a bounded size, with all columns or the named ones."""
    for path in paths:
        try:
            yield from parquet.decode_in_parts(storage.read(path), parquet.schema(table), names)
        except parquet.DamagedFileError as error:
            raise parquet.DamagedFileError(f"{storage.url(path)}: {error}") from error


def table(
    storage: Storage, name: str, paths: Iterable[str], names: Sequence[str] | None = None
) -> pa.Table:
    """The same at once, for few rows or few columns."""
    none = parquet.schema(name).empty_table()
    return pa.concat_tables(
        [none.select(names or none.column_names), *read(storage, name, paths, names)]
    )


def added_by(
    storage: Storage, commit: Commit, name: str, names: Sequence[str] | None = None
) -> pa.Table:
    """The rows that a commit added to a table, published or not.

    Raises FileNotFoundError if upkeep has since replaced them.
    """
    parts = [table(storage, name, (), names)]
    for move in commit.moves if commit.kind in ADDING else ():
        if (partition := layout.partition_of(move.target)) and partition.table == name:
            try:
                parts += read(storage, name, [move.source], names)
            except FileNotFoundError:
                parts += read(storage, name, [move.target], names)
    return pa.concat_tables(parts)


def messages(raw: pa.Table | pa.RecordBatch) -> pa.Array:
    """The exact bytes of some rows of `iprecords`."""
    return pc.coalesce(raw["record_bytes"], raw["record"].cast(pa.binary()))
