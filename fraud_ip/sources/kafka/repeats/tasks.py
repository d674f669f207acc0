"""What the Python workers do to find repeats."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Integers
from fraud_ip.base.hashing import Hashes, combine, hash_text
from fraud_ip.infra.runners import Batches
from fraud_ip.parsing.parser import LogParser
from fraud_ip.sources.files.copies.stored_lines import by_file
from fraud_ip.sources.files.lines import as_stored
from fraud_ip.sources.kafka.repeats.headers import Origins, unpack
from fraud_ip.tables.erasure import as_erased
from fraud_ip.tables.reader import exact_lines

ROW_COLUMNS = ("record", "record_bytes", "source_id", "source_offset", "file_key", "file_line")


class Survey(NamedTuple):
    origins: Origins
    digests: Hashes
    erased: Hashes
    hours: Integers
    #: Each record's topic by its place in the settings, its partition and its offset.
    topics: Integers
    partitions: Integers
    offsets: Integers


def survey(
    keys: Sequence[str], parser: LogParser, now: float, messages: Batches
) -> Iterator[Survey]:
    """Of the lines of the files with these keys."""
    for batch in messages:
        own = batch.filter(pc.is_in(batch["file_key"], pa.array(keys)))
        if len(own):
            origins, lines = unpack(own["origin"])[0], own["value"].fill_null(b"")
            places = (own["source"].indices, own["source_partition"], own["source_offset"])
            lines, hours = as_stored(parser, lines, now, own["context"])
            whole, erased = (_digests(origins["line"], own) for own in (lines, as_erased(lines)))
            yield Survey(origins, whole, erased, hours, *map(np.asarray, places))


def stored_digests(ids: Sequence[str], wanted: range, rows: Batches) -> Iterator[Hashes]:
    for batch in rows:
        own, numbers = by_file(batch)
        is_wanted = pc.and_(pc.greater_equal(numbers, wanted.start), pc.less(numbers, wanted.stop))
        is_wanted = pc.and_(pc.is_in(own, pa.array(ids)), is_wanted)
        if len(found := batch.filter(is_wanted)):
            yield _digests(np.asarray(numbers.filter(is_wanted)), exact_lines(found).fill_null(b""))


def _digests(numbers: Integers, lines: pa.BinaryArray) -> Hashes:
    return combine(numbers.astype(np.uint64), hash_text(lines))
