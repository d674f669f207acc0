"""What the Python workers do with the pieces of files."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fraud_ip.base import compression
from fraud_ip.errors import FraudIpError
from fraud_ip.parsing.headers import last_header
from fraud_ip.parsing.parser import LogParser
from fraud_ip.sources.files.content.last_line import Ending
from fraud_ip.sources.files.content.runs import (
    Completed,
    LineRun,
    completed_line,
    count_lines,
    read_runs,
    split_lines,
)
from fraud_ip.sources.files.content.stream import DamagedLogError
from fraud_ip.sources.files.identity import HEAD_BYTES, Extent, Fingerprint, extents
from fraud_ip.sources.files.lines import Lines, as_stored
from fraud_ip.sources.files.remote.pieces import FilePiece, Opened, StoredBytes, changed
from fraud_ip.tables.erasure import as_erased

#: What is read to find a place to cut a file. The first piece must hold the file's whole head.
WINDOW_BYTES = 4 * HEAD_BYTES
LINES_SCHEMA = "source_offset bigint, line binary, erased binary, hour bigint, is_cut boolean"


class Survey(NamedTuple):
    """What a piece holds, as if it were a whole file."""

    start: Fingerprint
    is_plain: bool
    lines: int
    #: Up to the end of its last line; and its size, with a hole or a cut line that may follow.
    extent: Extent
    size: int
    header: str | None
    #: Why no more could be read.
    error: FraudIpError | None
    #: Whether its last line may be cut short; and how that ends, if it is left for a later scan.
    is_cut: bool = False
    left: Ending | None = None


class Part(NamedTuple):
    """A surveyed piece, in its place in the file."""

    piece: FilePiece
    survey: Survey
    #: The lines, the extent and the last W3C header of the pieces before it.
    lines_before: int
    before: Extent
    header: str

    def runs(self, stored: StoredBytes) -> Iterator[tuple[LineRun, int, str]]:
        """The lines that were surveyed, with the number of the first and the header above it."""
        number, header, reached = self.lines_before + 1, self.header, Extent()
        with contextlib.suppress(FraudIpError):  # the survey has met it too, or the extent tells
            for run in read_runs(self.piece.open(stored), self.piece.url, self.piece.quiet):
                yield run, number, header
                number, header = number + count_lines(run.data), last_header(run.data) or header
                reached = run.extent
        if reached != self.survey.extent:
            raise changed(self.piece.url)


def find_cut(piece: FilePiece, stored: StoredBytes) -> int | None:
    """Where in a window the file can be cut. In its first one: 0, unless it is packed."""
    window = b"".join(iter(lambda: stored.read(WINDOW_BYTES), b""))
    if piece.start == 0:
        return None if compression.format_of(window) else 0
    end = window.rfind(b"\n") + 1
    return piece.start + end if end > 2 * HEAD_BYTES and b"\0" not in window else None


def survey(piece: FilePiece, stored: StoredBytes) -> Survey:
    found = Survey(Fingerprint(0, b""), False, 0, Extent(), 0, None, None)
    try:
        file = piece.open(stored)
        head = b"" if piece.start else file.first_bytes(HEAD_BYTES)
    except FraudIpError as error:
        return found._replace(error=error)
    left: list[Ending] = []
    try:
        for data, extent, _, is_cut in read_runs(file, piece.url, piece.quiet, leave=left.append):
            lines, header = found.lines + count_lines(data), last_header(data) or found.header
            found = found._replace(lines=lines, extent=extent, header=header, is_cut=is_cut)
    except FraudIpError as error:
        found = found._replace(error=error)
    start, found = Fingerprint(file.hole, head), found._replace(left=next(iter(left), None))
    return found._replace(start=start, is_plain=file.is_plain, size=file.content_bytes_read)


def measure(
    piece: FilePiece, stored: StoredBytes, before: Extent, sizes: list[int]
) -> list[Extent]:
    return extents(piece.open(stored), sizes, before)


def completed(piece: FilePiece, stored: StoredBytes, size: int) -> Completed | None:
    with contextlib.suppress(DamagedLogError):  # the survey has met it too
        return completed_line(piece.open(stored), piece.url, piece.quiet, size)
    return None


def lines_to_compare(
    parts: Sequence[Part], parser: LogParser, now: float, pieces: Opened
) -> Iterator[pa.RecordBatch]:
    context = parser.context_of(parts[0].survey.start.head)
    for number, stored in pieces:
        for (data, *_), first, _ in parts[number].runs(stored):
            lines, hours = as_stored(parser, split_lines(data), now, context)
            is_cut = np.zeros(len(lines), bool)
            is_cut[-1] = not data.endswith(b"\n")
            yield pa.record_batch(
                {
                    "source_offset": np.arange(len(lines)) + first,
                    "line": lines,
                    "erased": as_erased(lines),
                    "hour": hours,
                    "is_cut": is_cut,
                }
            )


class NewLines(NamedTuple):
    """The lines of a part whose number is above `counted`."""

    part: Part
    source_id: str
    name: str
    counted: int
    modified: float
    borrowed: Sequence[tuple[int, int]]
    #: That of its file.
    context: str


def messages(
    work: Sequence[NewLines], received_at: int, pieces: Opened
) -> Iterator[pa.RecordBatch]:
    for number, stored in pieces:
        part, source_id, name, counted, modified, borrowed, context = work[number]
        for run, first, header in part.runs(stored):
            above = context or header
            lines = Lines(source_id, name, run.data, first, above, modified, run.is_cut, borrowed)
            yield from lines.messages(received_at, counted)
