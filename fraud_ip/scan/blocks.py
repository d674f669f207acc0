"""Reads the new lines of a log file, in blocks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from fraud_ip.errors import UsageError
from fraud_ip.logs.files.stream import DamagedLogError, open_file
from fraud_ip.logs.files.view import FileView, RewrittenError
from fraud_ip.scan.content import Content, Extent, count_lines, split_lines
from fraud_ip.scan.recognition import Source, recognise
from fraud_ip.scan.stored_lines import StoredLines
from fraud_ip.warehouse.commit import FilePosition


@dataclass(frozen=True)
class Block:
    """Whole lines of a file, and the file's position after them."""

    source_id: str
    data: bytes
    first_line: int
    position: FilePosition
    #: Bytes of the stored file that have been read so far.
    progress: int

    def lines(self) -> pa.BinaryArray:
        """The lines without their endings."""
        return split_lines(self.data)


def new_blocks(
    path: Path, known: Mapping[str, FilePosition], stored: StoredLines
) -> Iterator[Block]:
    """The lines of a file that `known` does not cover. A last line without a newline counts."""
    with open_file(path) as file:  # opened once, since the name may be rotated meanwhile
        if not file.seekable():
            raise UsageError(
                f"{path} is not a regular file; `fraud-ip-producer --ship` reads pipes"
            )
        try:
            if source := recognise(Content(FileView(file), str(path)), known, stored):
                yield from _blocks(source, path.name.encode(errors="replace").decode())
        except RewrittenError:
            raise DamagedLogError(
                f"{path} was truncated during the scan; scan it again, with its rotated copy"
            ) from None


def _blocks(source: Source, name: str) -> Iterator[Block]:
    content, position = source.content, source.position
    for data, extent, progress in content.runs(Extent(position.size, position.crc)):
        first_line, lines = position.lines + 1, position.lines + count_lines(data)
        head = content.head_digest(extent.size)
        position = FilePosition(name, lines, extent.size, head, extent.crc)
        yield Block(source.id, data, first_line, position, progress)
