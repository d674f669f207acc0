"""The new lines of this machine's files, as blocks and as batches of blocks."""

import itertools
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from typing import NamedTuple

from fraud_ip.infra.runners import Batches, Splits
from fraud_ip.infra.runners.threads import THREADS
from fraud_ip.parsing.headers import last_header
from fraud_ip.sources import Batch, End
from fraud_ip.sources.files import trimming
from fraud_ip.sources.files.content.last_line import Ending
from fraud_ip.sources.files.content.runs import Content, count_lines
from fraud_ip.sources.files.copies.local_lines import LocalLines
from fraud_ip.sources.files.copies.stored_lines import Original
from fraud_ip.sources.files.identity import Continuation, Extent
from fraud_ip.sources.files.inputs import Input
from fraud_ip.sources.files.last_lines import amendment, say_cut
from fraud_ip.sources.files.lines import Lines
from fraud_ip.sources.files.recognition import Recognition
from fraud_ip.sources.files.scan import Behind, Scan, end_at
from fraud_ip.tables.log.commit import FilePosition, State

_BLOCKS_A_BATCH = 16 * THREADS
#: The job takes no records while it publishes a scan's files, so it gets few at a time.
_FILES_A_CHANGE = 100
#: Smaller blocks share a task, and so its files. Each has a fixed cost in memory.
_BYTES_A_TASK, _BLOCKS_A_TASK = 2**20, 250
_MOST_OVERLAPS_TRIED = 4
_SHARE_BESIDE_THE_JOB = 0.25


class Block(NamedTuple):
    """Whole lines of a file, and their source's position after them."""

    lines: Lines
    position: FilePosition
    path: Input
    #: Bytes of the stored file that have been read so far, and that are left.
    progress: int = 0
    left: int = 0


#: None asks that all before it be committed first.
Blocks = Iterator[Block | None]


class BlockReader:
    """Beside the job, a block has a share of the usual size."""

    def __init__(self, scan: Scan, leave: Callable[[str, Ending], None]) -> None:
        self._scan, self._leave = scan, leave
        self._share = _SHARE_BESIDE_THE_JOB if scan.is_beside_the_job else 1
        self._stored = LocalLines(scan.writer, scan.parser)
        #: The W3C header at each source's position, which spares a follower looking for it.
        self._headers: dict[str, str] = {}

    def recognise(self, content: Content) -> Recognition[Content]:
        scan, reached = self._scan, content.bookmark and content.bookmark.extent
        return Recognition(content, scan.known, self._stored, scan.writer.state.shipped, reached)

    def blocks(
        self, recognition: Recognition[Content], path: Input, *, may_be_trimmed: bool = True
    ) -> Blocks:
        name = path.name.encode(errors="replace").decode()
        if recognition.originals:
            yield None
        if found := recognition.continuation():
            if may_be_trimmed and recognition.is_new:
                found = yield from self._untrimmed(found, name)
            for block in self._after(found, name, path):
                self._scan.known.note({block.lines.source_id: block.position})
                yield block

    def _untrimmed(
        self, found: Continuation[Content], name: str
    ) -> Generator[None, None, Continuation[Content]]:
        """For a new source: without the lines that it shares with the end of an earlier one."""
        known, content = self._scan.known, found.content
        earlier = {
            key: at for key in known.named_like(name) if (at := known.positions[key]).last_lines
        }
        if not earlier:
            return found
        signatures = {key: at.last_lines for key, at in earlier.items()}
        runs = (run.data for run in content.runs(share=self._share))
        overlaps = trimming.overlaps(runs, signatures, max(at.size for at in earlier.values()))
        if overlaps:
            yield None  # they are compared with stored rows
        doubtful = 0
        for key, own in overlaps.items():
            own = [each for each in own if each.lines < earlier[key].lines]
            for count, is_varied in own[:_MOST_OVERLAPS_TRIED]:
                original = Original.of(key, earlier[key])._replace(
                    lines=range(1, count + 1), shift=earlier[key].lines - count
                )
                if self._stored.compare(original, content) is not None:
                    if is_varied:
                        return replace(found, borrowed=[(1, count), *found.borrowed])
                    doubtful = max(doubtful, count)
            if len(own) > _MOST_OVERLAPS_TRIED:
                doubtful = max(doubtful, own[0].lines)
        return replace(found, doubtful=doubtful)

    def _after(self, found: Continuation[Content], name: str, path: Input) -> Iterator[Block]:
        source_id, position, content = found.id, found.position, found.content
        header = self._headers.pop(source_id, "")
        if position.may_have_header and not header:
            header = _header_before(content, position.size)
        context = self._scan.parser.context_of(content.start.head)
        if position.size and (line := content.completed(position.size)):
            whole, at = amendment(
                line, source_id, position.lines, name, context or header, content.modified
            )
            if whole.source_id not in self._scan.known.positions:
                yield Block(whole, at, path)
        for data, extent, progress, is_cut in content.runs(
            Extent(position.size, position.crc),
            self._share,
            lambda ending: self._leave(content.name, ending),
        ):
            if is_cut:
                say_cut(content.name)
            lines = Lines(
                *(source_id, name, data, position.lines + 1, context or header, content.modified),
                *(is_cut, found.borrowed, found.doubtful),
            )
            header = last_header(data) or header
            last_lines = trimming.signature(position.last_lines, data)
            position = found.reached(name, position.lines + count_lines(data), extent, bool(header))
            position = replace(position, last_lines=last_lines)
            yield Block(lines, position, path, progress, content.stored_size - progress)
        if header:
            self._headers[source_id] = header


class Batcher(Splits[Batches]):
    """The blocks of a batch are read as threads come free, so few are in memory."""

    def __init__(self, scan: Scan, blocks: Blocks, behind: Callable[[bool], Behind]) -> None:
        """`behind` is asked after each batch, and told whether a block follows."""
        self._scan, self._blocks, self._behind = scan, blocks, behind
        self._positions: dict[str, FilePosition] = {}
        #: The first block of the next batch, and whether the last batch must be committed first.
        self.following: Block | None = None
        self._is_held = False
        if scan.is_beside_the_job:
            self.most_files = _FILES_A_CHANGE

    def batches(self) -> Generator[Batch, None, None]:
        while block := self.following or next(filter(None, self._blocks), None):
            self.following = block
            yield Batch(self, self._end)

    def read(self) -> Iterator[Batches]:
        assert self.following
        scan, self._positions, self._is_held = self._scan, {}, False
        received_at, task, size = scan.received_at(), list[Lines](), 0
        tasks = 0
        for block in itertools.chain([self.following], self._blocks):
            if block is None:
                self._is_held = True
                break
            self._positions[block.lines.source_id] = block.position
            scan.progress(block.path, block.progress)
            task.append(block.lines)
            size += len(block.lines.data)
            if size >= _BYTES_A_TASK or len(task) == _BLOCKS_A_TASK:
                yield _messages(task, received_at)
                task, size, tasks = [], 0, tasks + 1
                if tasks > _BLOCKS_A_BATCH or scan.stop.is_set():
                    return
        if task:
            yield _messages(task, received_at)

    def _end(self, state: State) -> End:
        self.following = None if self._is_held else next(self._blocks, None)
        own = [(self.following.lines.source_id, 0)] if self.following else []
        return end_at(self._positions, [*self._behind(self._is_held or bool(own)), *own], state)


def _messages(blocks: list[Lines], received_at: int) -> Batches:
    return (messages for lines in blocks for messages in lines.messages(received_at))


def _header_before(content: Content, size: int) -> str:
    """The last one that starts in the first bytes, which were read earlier."""
    header, file = "", content.from_start()
    while size > 0 and (data := file.read(min(size, 2**20))):
        data += b"" if data.endswith(b"\n") else file.readline(2**20)
        header, size = last_header(data) or header, size - len(data)
    return header
