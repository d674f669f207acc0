"""Reads the new lines of a log file, in blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fraud_ip.errors import UsageError
from fraud_ip.parsing.headers import last_header
from fraud_ip.sources.files.content.runs import Content, Extent, count_lines, head_digest
from fraud_ip.sources.files.content.stream import DamagedLogError, open_file
from fraud_ip.sources.files.content.view import FileView, RewrittenError
from fraud_ip.sources.files.copies.stored_lines import StoredLines
from fraud_ip.sources.files.last_lines import Amendment, say_cut
from fraud_ip.sources.files.lines import Lines
from fraud_ip.sources.files.recognition import Source, recognise
from fraud_ip.sources.files.session import Session
from fraud_ip.tables.log.commit import FilePosition


@dataclass(frozen=True)
class Block:
    """Whole lines of a file, and the file's position after them."""

    lines: Lines
    position: FilePosition
    #: Bytes of the stored file that have been read so far.
    progress: int


def new_blocks(
    path: Path, session: Session, stored: StoredLines[Content], share: float = 1
) -> Iterator[Block]:
    """The lines of a file that have not been scanned."""
    with open_file(path) as file:  # opened once, since the name may be rotated meanwhile
        if not file.seekable():
            raise UsageError(
                f"{path} is not a regular file; `fraud-ip-producer --ship` reads pipes"
            )
        try:
            content = Content(FileView(file), str(path))
            if source := recognise(content, session.known, stored):
                stored.note(source.id, source.position.lines, content.start.head)
                name = path.name.encode(errors="replace").decode()
                yield from _blocks(source, name, session, share)
        except RewrittenError:
            raise DamagedLogError(
                f"{path} was truncated during the scan; scan it again, with its rotated copy"
            ) from None


def _blocks(source: Source[Content], name: str, session: Session, share: float) -> Iterator[Block]:
    content, position = source.content, source.position
    header = _header_before(content, position.size) if position.may_have_header else ""
    if position.size and (line := content.completed(position.size)):
        session.amend(Amendment.of(line, source.id, position.lines, name, header, content.modified))
    start, leave = Extent(position.size, position.crc), partial(session.leave, content.name)
    for data, extent, progress, is_cut in content.runs(start, share, leave):
        if is_cut:
            say_cut(content.name)
        first_line, lines = position.lines + 1, position.lines + count_lines(data)
        head, last = head_digest(content.start, extent.size), last_header(data) or header
        position = FilePosition(name, lines, extent.size, head, extent.crc, bool(last))
        found = Lines(source.id, name, data, first_line, header, content.modified, is_cut)
        yield Block(found, position, progress)
        header = last


def _header_before(content: Content, size: int) -> str:
    """The last one that starts in the first bytes, which an earlier scan has read."""
    header, file = "", content.from_start()
    while size > 0 and (data := file.read(min(size, 2**20))):
        data += b"" if data.endswith(b"\n") else file.readline(2**20)
        header, size = last_header(data) or header, size - len(data)
    return header
