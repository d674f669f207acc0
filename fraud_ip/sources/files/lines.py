"""Numbered lines of a file, as the detector takes them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fraud_ip.base.arrays import Integers, constant
from fraud_ip.parsing.headers import find_headers, in_force
from fraud_ip.parsing.parser import LogParser
from fraud_ip.sources.files.content.runs import split_lines
from fraud_ip.tables import parquet
from fraud_ip.tables.filing import HOUR, filing_hours, microseconds

NO_HOUR = -1
_LINES_A_SLICE = 25_000  # small enough for the processor's cache


@dataclass(frozen=True)
class Lines:
    """Whole lines, and the name of their file."""

    source_id: str
    name: str
    data: bytes
    first_number: int
    #: The last W3C `#Fields` line above them, or empty.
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
        rows, texts = find_headers(lines)
        headers = in_force(np.arange(len(lines)), rows, [self.header, *texts])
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


def own_hours(
    parser: LogParser, lines: pa.BinaryArray, now: float, contexts: pa.DictionaryArray | None = None
) -> NDArray[np.int64]:
    """Each line's partition in hours since the epoch, where its own time decides that."""
    times = parser.read(lines, contexts)["event_time"]
    hours = filing_hours(times, np.full(len(lines), int(now * 10**6)))
    return np.where(hours == microseconds(times) // HOUR, hours, NO_HOUR)
