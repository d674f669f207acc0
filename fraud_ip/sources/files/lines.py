"""Numbered lines of a file, as the detector takes them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fraud_ip.base.arrays import Integers, constant
from fraud_ip.parsing.headers import contexts_of
from fraud_ip.parsing.parser import LogParser
from fraud_ip.sources.files.content.runs import split_lines
from fraud_ip.tables import parquet
from fraud_ip.tables.filing import HOUR, filing_hours, microseconds
from fraud_ip.tables.reader import exact_lines

NO_HOUR = -1
_LINES_A_SLICE = 25_000  # small enough for the processor's cache


@dataclass(frozen=True)
class Lines:
    """Whole lines, and the name of their file."""

    source_id: str
    name: str
    data: bytes
    first_number: int
    #: The last W3C `#Fields` line above them, or else the context of their file.
    header: str
    #: When the file was last written, in seconds since the epoch.
    modified: float
    #: No rule counts them, since they may have been cut short.
    is_cut: bool = False
    #: As in `Continuation`.
    borrowed: Sequence[tuple[int, int]] = ()
    doubtful: int = 0

    def messages(self, received_at: int, counted: int = 0) -> Iterator[pa.RecordBatch]:
        """Those whose number is above `counted`, and that are not borrowed."""
        lines = split_lines(self.data)
        headers = contexts_of(lines, self.header)
        for start in range(max(counted + 1 - self.first_number, 0), len(lines), _LINES_A_SLICE):
            values = lines.slice(start, _LINES_A_SLICE)
            count, numbers = len(values), np.arange(len(values)) + (self.first_number + start)
            messages = pa.record_batch(
                {
                    "value": values,
                    "context": headers.slice(start, count),
                    "received_at": pa.array(np.full(count, received_at), parquet.TIMESTAMP),
                    "modified_at": np.full(count, int(self.modified * 10**6)),
                    "is_cut": (numbers <= self.doubtful) | self.is_cut,
                    "source": constant(self.name, count),
                    "source_id": constant(self.source_id, count),
                    "source_partition": np.zeros(count, np.int32),
                    "source_offset": numbers,
                    "file_key": pa.nulls(count, pa.string()),
                    "file_line": pa.nulls(count, pa.int64()),
                }
            )
            yield messages.filter(~lies_in(numbers, self.borrowed)) if self.borrowed else messages


def lies_in(numbers: Integers, runs: Iterable[tuple[int, int]]) -> NDArray[np.bool_]:
    """Which numbers lie in any run, from its first to its last."""
    firsts, lasts = np.sort(np.array(list(runs), np.int64).reshape(-1, 2), axis=0).T
    return firsts.searchsorted(numbers, "right") > lasts.searchsorted(numbers)


class AsStored(NamedTuple):
    #: The bytes that each line's row has, which for an event are not the line's.
    texts: pa.BinaryArray
    #: Its partition in hours since the epoch, where its own time decides that.
    hours: NDArray[np.int64]


def as_stored(
    parser: LogParser, lines: pa.BinaryArray, now: float, contexts: pa.DictionaryArray | str = ""
) -> AsStored:
    own = constant(contexts, len(lines)) if isinstance(contexts, str) else contexts
    read = parser.read(lines, own)
    times, texts = read["event_time"], exact_lines(read).fill_null(b"")
    hours = filing_hours(times, np.full(len(lines), int(now * 10**6)))
    return AsStored(texts, np.where(hours == microseconds(times) // HOUR, hours, NO_HOUR))
