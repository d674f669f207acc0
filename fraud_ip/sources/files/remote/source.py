"""Files on HDFS as a source. They are recognised in turn, and a batch is some of their pieces."""

from collections.abc import Generator, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.runners import Batches, Given, Splits
from fraud_ip.sources import Batch, Source
from fraud_ip.sources.files.copies.joined_lines import JoinedLines
from fraud_ip.sources.files.identity import Continuation
from fraud_ip.sources.files.inputs import RemoteFile
from fraud_ip.sources.files.last_lines import amendment, say_cut
from fraud_ip.sources.files.recognition import Recognition
from fraud_ip.sources.files.remote import reading
from fraud_ip.sources.files.remote.reading import PieceReader
from fraud_ip.sources.files.remote.surveyed import Surveyed, extent_after, survey_files
from fraud_ip.sources.files.remote.tasks import NewLines, messages
from fraud_ip.sources.files.scan import FILES_TO_COME, Behind, Scan, end_at, stopped_in
from fraud_ip.tables.log.commit import FilePosition

#: A batch keeps each task slot busy with so many whole pieces.
_PIECES_A_SLOT = 8
#: The job takes no records while it publishes a scan's files, so it gets few at a time.
_PIECES_A_CHANGE = 32


class _Planned(NamedTuple):
    file: RemoteFile
    lines: NewLines
    #: The source's, after them.
    position: FilePosition


class RemoteFiles(Source):
    kind = "scan"

    def __init__(
        self, scan: Scan, reader: PieceReader, files: Sequence[RemoteFile], behind: Behind = ()
    ) -> None:
        self._scan, self._reader, self._files, self._behind = scan, reader, files, behind
        self._stored = JoinedLines(scan.writer, scan.parser, reader)
        self._planned: list[_Planned] = []
        self._planned_bytes, self._slots = 0, reader.slots

    def batches(self) -> Generator[Batch, None, None]:
        surveyed = (each for group in self._groups() for each in survey_files(self._reader, group))
        for number, content in enumerate(surveyed, 1):
            behind = self._behind if number == len(self._files) else [FILES_TO_COME]
            try:
                yield from self._take(content, behind)
            except FraudIpError as error:
                if error is not content.error:
                    yield from self._flush(behind)  # what came before
                    raise
                self._scan.failures.append(error)
        yield from self._flush(self._behind)
        yield Batch(None, partial(end_at, {}, self._behind))

    def _groups(self) -> Iterator[list[RemoteFile]]:
        """The files that are surveyed together."""
        group: list[RemoteFile] = []
        size = 0
        for file in self._files:
            group.append(file)
            size += file.size
            if self._is_enough(len(group), size):
                yield group
                group, size = [], 0
        yield group

    def _take(self, content: Surveyed, behind: Behind) -> Iterator[Batch]:
        scan = self._scan
        if scan.stop.is_set():
            raise stopped_in(content.file)
        recognition = Recognition(content, scan.known, self._stored, scan.writer.state.shipped)
        if recognition.originals:
            yield from self._flush([FILES_TO_COME])
        if found := recognition.continuation():
            context = scan.parser.context_of(content.start.head)
            yield from self._amend(found, context)
            for planned in _plan(found, context):
                if self._is_full():
                    yield from self._flush([*behind, (found.id, 0)])
                if scan.stop.is_set():
                    raise stopped_in(content.file)
                self._planned.append(planned)
                self._planned_bytes += planned.lines.part.survey.size
                scan.known.note({found.id: planned.position})
                if planned.lines.part.survey.is_cut:
                    say_cut(content.name)
            if ending := content.parts[-1].survey.left:
                scan.leave(content.name, ending)
        if content.error:
            raise content.error

    def _amend(self, found: Continuation[Surveyed], context: str) -> Iterator[Batch]:
        file, number = found.content.file, found.position.lines
        if completed := found.content.completed(found.position.size):
            line, header = completed[0], context or completed[1]
            lines, position = amendment(line, found.id, number, file.name, header, file.modified)
            if lines.source_id not in self._scan.writer.state.files:
                splits = Given[Batches]([list(lines.messages(self._scan.received_at()))])
                yield Batch(splits, partial(end_at, {lines.source_id: position}, [FILES_TO_COME]))

    def _is_full(self) -> bool:
        count, size = len(self._planned), self._planned_bytes
        if self._scan.is_beside_the_job:
            return count >= _PIECES_A_CHANGE or size >= self._slots * reading.PIECE_BYTES
        return self._is_enough(count, size)

    def _is_enough(self, count: int, size: int) -> bool:
        """Whether so many files or pieces, of so many bytes, keep every slot busy for a while."""
        is_large = size >= self._slots * _PIECES_A_SLOT * reading.PIECE_BYTES
        return (is_large and count >= self._slots) or count >= reading.MOST_PIECES

    def _flush(self, behind: Behind) -> Iterator[Batch]:
        """What is planned, if anything is."""
        planned, self._planned, self._planned_bytes = self._planned, [], 0
        if not planned:
            return
        work = [each.lines for each in planned]
        pieces, sizes = [w.part.piece for w in work], [w.part.survey.size for w in work]
        splits: Splits[Batches] = self._reader.splits(
            pieces, partial(messages, work, self._scan.received_at()), sizes
        )
        positions = {each.lines.source_id: each.position for each in planned}
        yield Batch(splits, partial(end_at, positions, behind))
        self._slots = self._reader.slots  # more executors may have joined
        self._scan.progress(planned[-1].file, pieces[-1].stop)


def _plan(source: Continuation[Surveyed], context: str) -> Iterator[_Planned]:
    """The parts that have new lines."""
    file, counted = source.content.file, source.position.lines
    for part in source.content.parts:
        if part.survey.lines and (lines := part.lines_before + part.survey.lines) > counted:
            has_header = bool(part.survey.header or part.header)
            new = NewLines(
                part, source.id, file.name, counted, file.modified, source.borrowed, context
            )
            yield _Planned(
                file, new, source.reached(file.name, lines, extent_after(part), has_header)
            )
