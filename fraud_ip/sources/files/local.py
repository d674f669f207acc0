"""This machine's files as a source. A batch is some blocks of one file."""

import itertools
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fraud_ip.errors import FraudIpError, UnavailableError, UsageError
from fraud_ip.infra.runners import Batches, Splits
from fraud_ip.infra.runners.threads import THREADS
from fraud_ip.parsing.headers import last_header
from fraud_ip.sources import Batch, End, Source
from fraud_ip.sources.files.content.runs import Content, count_lines
from fraud_ip.sources.files.content.stream import DamagedLogError, open_file
from fraud_ip.sources.files.content.view import FileView, RewrittenError
from fraud_ip.sources.files.copies.local_lines import LocalLines
from fraud_ip.sources.files.identity import Continuation, Extent
from fraud_ip.sources.files.last_lines import amendment, say_cut
from fraud_ip.sources.files.lines import Lines
from fraud_ip.sources.files.recognition import Recognition
from fraud_ip.sources.files.scan import FILES_TO_COME, Behind, Scan, end_at, stopped_in
from fraud_ip.tables.log.commit import FilePosition, State

_BLOCKS_A_BATCH = 16 * THREADS
#: The job takes no records while it publishes a scan's files, so it gets few at a time.
_FILES_A_CHANGE, _SHARE_OF_A_BLOCK = 100, 0.25


class _Block(NamedTuple):
    """Whole lines of a file, and their source's position after them."""

    lines: Lines
    position: FilePosition
    #: Bytes of the stored file that have been read so far.
    progress: int = 0


class LocalFiles(Source):
    kind = "scan"

    def __init__(self, scan: Scan, paths: Sequence[Path], behind: Behind = ()) -> None:
        self._scan, self._paths, self._behind = scan, paths, behind
        self._stored = LocalLines(scan.writer, scan.parser)

    def batches(self) -> Generator[Batch, None, None]:
        scan = self._scan
        for number, path in enumerate(self._paths, 1):
            behind = self._behind if number == len(self._paths) else [FILES_TO_COME]
            blocks = _Blocks(scan, path, self._readable(path), behind)
            while blocks.following:
                if scan.stop.is_set():
                    raise stopped_in(path)
                yield Batch(blocks, blocks.end)
                scan.known.note(blocks.positions)
        yield Batch(None, partial(end_at, {}, self._behind))

    def _readable(self, path: Path) -> Iterator[_Block]:
        """The new lines. Damage is noted, and reported when the scan ends."""
        try:
            with open_file(path) as file:  # opened once, since the name may be rotated meanwhile
                if not file.seekable():
                    raise UsageError(
                        f"{path} is not a regular file; `fraud-ip-producer --ship` reads pipes"
                    )
                content = Content(FileView(file), str(path))
                if found := Recognition(content, self._scan.known, self._stored).continuation():
                    yield from self._after(found, path.name.encode(errors="replace").decode())
        except RewrittenError:
            why = f"{path} was truncated during the scan; scan it again, with its rotated copy"
            self._scan.failures.append(DamagedLogError(why))
        except UnavailableError:  # no fault of the file's
            raise
        except FraudIpError as error:
            self._scan.failures.append(error)

    def _after(self, found: Continuation[Content], name: str) -> Iterator[_Block]:
        scan, source_id, position, content = self._scan, found.id, found.position, found.content
        header = _header_before(content, position.size) if position.may_have_header else ""
        if position.size and (line := content.completed(position.size)):
            block = _Block(
                *amendment(line, source_id, position.lines, name, header, content.modified)
            )
            if block.lines.source_id not in scan.writer.state.files:
                yield block
        start, share = (
            Extent(position.size, position.crc),
            _SHARE_OF_A_BLOCK if scan.is_beside_the_job else 1,
        )
        for data, extent, progress, is_cut in content.runs(
            start, share, partial(scan.leave, content.name)
        ):
            if is_cut:
                say_cut(content.name)
            first_line, lines = position.lines + 1, position.lines + count_lines(data)
            head, last = content.start.up_to(extent.size), last_header(data) or header
            position = FilePosition(name, lines, extent.size, head, extent.crc, bool(last))
            own = Lines(source_id, name, data, first_line, header, content.modified, is_cut)
            yield _Block(own, position, progress)
            header = last


class _Blocks(Splits[Batches]):
    """The next blocks of a file. They are read as threads come free, so few are in memory."""

    def __init__(self, scan: Scan, path: Path, blocks: Iterator[_Block], behind: Behind) -> None:
        self._scan, self._path, self._blocks, self._behind = scan, path, blocks, behind
        self.following = next(blocks, None)
        self.positions: dict[str, FilePosition] = {}
        if scan.is_beside_the_job:
            self.most_files = _FILES_A_CHANGE

    def read(self) -> Iterator[Batches]:
        assert self.following
        scan, more = self._scan, itertools.islice(self._blocks, _BLOCKS_A_BATCH)
        self.positions = {}
        for lines, position, progress in itertools.chain([self.following], more):
            self.positions[lines.source_id] = position
            scan.progress(self._path, progress)
            yield lines.messages(scan.started)
            if scan.stop.is_set():
                return

    def end(self, state: State) -> End:
        self.following = next(self._blocks, None)
        own = [(self.following.lines.source_id, 0)] if self.following else []
        return end_at(self.positions, [*self._behind, *own], state)


def _header_before(content: Content, size: int) -> str:
    """The last one that starts in the first bytes, which an earlier scan has read."""
    header, file = "", content.from_start()
    while size > 0 and (data := file.read(min(size, 2**20))):
        data += b"" if data.endswith(b"\n") else file.readline(2**20)
        header, size = last_header(data) or header, size - len(data)
    return header
