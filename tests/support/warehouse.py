"""Small batches for the commit protocol's tests, and what a reader would see of them."""

import functools
import itertools
from concurrent.futures import Executor, Future
from dataclasses import replace

import pyarrow as pa

from fraud_ip.tables import layout, parquet
from fraud_ip.tables.layout import FRAUD, RAW, Partition
from fraud_ip.tables.log.commit import Counts, StagedFile, TopicPosition
from fraud_ip.tables.log.writer import Writer
from fraud_ip.tables.upkeep.compaction import Compactor

HOUR = 1_709_632_800  # 2024-03-05T10:00Z
GRACE = 100


class Clock:
    now = HOUR + 86400.0

    def __call__(self):
        return self.now


class Inline(Executor):
    """Runs background work at once, so that a test decides the order of all storage calls."""

    def submit(self, work, *args):
        future = Future()
        future.set_result(work(*args))
        return future


class Metastore:
    """Remembers where each partition was said to be. `hook` runs before a call takes effect."""

    def __init__(self, storage, folders=None, hook=lambda point: None):
        self.storage, self.hook = storage, hook
        self.folders = {} if folders is None else folders

    def reconcile(self, state):
        known = list(self.folders)
        found = [p for table in layout.TABLES for p in layout.partitions(self.storage, table)]
        self.drop([partition for partition in known if partition not in found])
        self.place({partition: state.folder(partition) for partition in found})

    def place(self, folders):
        self.hook("before place")
        self.folders.update(folders)

    def drop(self, partitions):
        self.hook("before drop")
        for partition in partitions:
            self.folders.pop(partition, None)


def recovered(storage, registry=None, clock=None):
    writer = Writer(storage, registry, clock or Clock())
    writer.recover()
    return writer


def position(writer):
    topic = writer.state.topics.get("id")
    return topic.next[0] if topic else 0


@functools.cache
def _file(table, offsets):
    columns = {f.name: pa.nulls(len(offsets), f.type) for f in parquet.schema(table)}
    rows = parquet.rows_of(table, columns | {"source_offset": pa.array(offsets)})
    return parquet.encode([rows]).to_pybytes()


def stage(writer, count=2, hours=(0,), tables=(RAW, FRAUD)):
    """Stage the next offsets in the tables, spread over some hours. Returns the call to commit."""
    start, folder, files = position(writer), writer.new_staging(), []
    for index, hour in enumerate(hours):
        offsets = list(range(start, start + count))[index :: len(hours)]
        for table in tables:
            path = f"{folder}/{len(files)}"
            writer.storage.write(path, _file(table, tuple(offsets)))
            files.append(StagedFile(path, Partition.at(table, HOUR + 3600 * hour), len(offsets)))
    state = replace(
        writer.state, topics={"id": TopicPosition("t", "c", {0: 0}, {0: start + count})}
    )
    return lambda: writer.add_rows("batch", state, files, Counts(count, count))


def add_batch(writer, **options):
    return stage(writer, **options)()


def compact(writer, between=lambda step: None, delay=0):
    """Compact to the end, with the clock going on between the steps."""
    compactor = Compactor(writer, Inline(), GRACE, delay)
    for step in itertools.count():
        assert step < 60, "compaction does not end"
        compactor.step()
        between(step)
        writer.clock.now += GRACE / 2.5
        if compactor.is_done:
            return compactor


def begin_compaction(writer):
    """Compact as far as the first grace."""
    compactor = Compactor(writer, Inline(), GRACE, delay=0)
    compactor.step()
    compactor.step()
    assert writer.state.replacements


def files_in(storage, folders):
    return [f"{f}/{entry.name}" for f in folders for entry in layout.data_files(storage, f)]


def offsets_in(storage, files, table=RAW):
    tables = (parquet.decode(storage.read(file), parquet.schema(table)) for file in files)
    return sorted(offset for rows in tables for offset in rows["source_offset"].to_pylist())


def stored(storage, table=RAW):
    """The offsets in a table's own directory."""
    homes = [partition.home for partition in layout.partitions(storage, table)]
    return offsets_in(storage, files_in(storage, homes), table)
