"""Recognises surveyed files in turn, and has their new lines staged a round at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fraud_ip.errors import FraudIpError
from fraud_ip.pipeline.executors import Executors
from fraud_ip.pipeline.judging import Workers
from fraud_ip.pipeline.manifest import files_of
from fraud_ip.rules.engine.clocks import SourcePartition
from fraud_ip.settings import Settings
from fraud_ip.sources.files.content.runs import head_digest
from fraud_ip.sources.files.copies.joined_lines import JoinedLines
from fraud_ip.sources.files.inputs import RemoteFile
from fraud_ip.sources.files.last_lines import Amendment, say_cut
from fraud_ip.sources.files.recognition import Source, recognise
from fraud_ip.sources.files.remote import reader
from fraud_ip.sources.files.remote.reader import Reader
from fraud_ip.sources.files.remote.surveyed import Surveyed, extent_after, survey_files
from fraud_ip.sources.files.remote.tasks import NewLines, StagingTask
from fraud_ip.sources.files.session import FILES_TO_COME, Session, stopped_in
from fraud_ip.tables.log.commit import FilePosition

#: A round keeps each task slot busy with so many whole pieces.
_PIECES_A_SLOT = 8
#: The job takes no records while it publishes a scan's files, so it gets few at a time.
_PIECES_A_CHANGE = 32


class _Planned(NamedTuple):
    file: RemoteFile
    lines: NewLines
    #: The source's, after them.
    position: FilePosition


class RemoteScanner:
    def __init__(self, settings: Settings, session: Session) -> None:
        self._session, self._reader = session, Reader(settings)
        self._executors = Executors(self._reader.spark, settings, session.writer.storage)
        self._round: list[_Planned] = []
        self._round_bytes, self._slots = 0, self._reader.slots

    def workers(self) -> Workers:
        return self._executors.workers()

    def scan(self, files: Sequence[RemoteFile], more_follow: bool) -> None:
        session, left = self._session, len(files)
        stored = JoinedLines(
            session.writer,
            session.intake.parser,
            self._reader,
            lambda: self._commit([FILES_TO_COME]),
        )
        for group in self._groups(files):
            for content in survey_files(self._reader, group):
                left -= 1
                behind = [FILES_TO_COME] * bool(left or more_follow)
                try:
                    self._take(content, stored, behind)
                except FraudIpError as error:
                    if error is not content.error:
                        self._commit(behind)  # what came before
                        raise
                    session.failures.append(error)
        self._commit([FILES_TO_COME] * more_follow)

    def _groups(self, files: Sequence[RemoteFile]) -> Iterator[list[RemoteFile]]:
        """The files that are surveyed together."""
        group: list[RemoteFile] = []
        size = 0
        for file in files:
            group.append(file)
            size += file.size
            if self._is_enough(len(group), size):
                yield group
                group, size = [], 0
        yield group

    def _take(self, content: Surveyed, stored: JoinedLines, behind: list[SourcePartition]) -> None:
        session = self._session
        if session.stop.is_set():
            raise stopped_in(content.file)
        if source := recognise(content, session.known, stored):
            stored.note(source.id, source.position.lines, content.start.head)
            self._amend(source)
            for planned in _plan(source):
                if self._is_full():
                    self._commit([*behind, (source.id, 0)])
                if session.stop.is_set():
                    raise stopped_in(content.file)
                self._round.append(planned)
                self._round_bytes += planned.lines.part.survey.size
                session.known.note(source.id, planned.position)
                if planned.lines.part.survey.is_cut:
                    say_cut(content.name)
            if ending := content.parts[-1].survey.left:
                session.leave(content.name, ending)
        if content.error:
            raise content.error

    def _amend(self, source: Source[Surveyed]) -> None:
        file, position = source.content.file, source.position
        if found := source.content.completed(position.size):
            line, header = found
            self._session.amend(
                Amendment.of(line, source.id, position.lines, file.name, header, file.modified)
            )

    def _is_full(self) -> bool:
        count, size = len(self._round), self._round_bytes
        if self._session.is_beside_the_job:
            return count >= _PIECES_A_CHANGE or size >= self._slots * reader.PIECE_BYTES
        return self._is_enough(count, size)

    def _is_enough(self, count: int, size: int) -> bool:
        """Whether so many files or pieces, of so many bytes, keep every slot busy for a while."""
        is_large = size >= self._slots * _PIECES_A_SLOT * reader.PIECE_BYTES
        return (is_large and count >= self._slots) or count >= reader.MOST_PIECES

    def _commit(self, behind: Sequence[SourcePartition]) -> None:
        session, planned = self._session, self._round
        self._round, self._round_bytes = [], 0
        if not planned:
            return
        batch, work = session.begin(), [each.lines for each in planned]
        pieces, sizes = [w.part.piece for w in work], [w.part.survey.size for w in work]
        with self._reader.reading(pieces, sizes) as (chunks, tasks):
            task = StagingTask(work, self._executors.ship(batch), session.started)
            staged = files_of(self._executors.stage(chunks, task, f"{batch.folder}/rows", tasks))
        positions = {each.lines.source_id: each.position for each in planned}
        session.commit(batch, staged, positions, behind, self.workers())
        session.send_alerts()
        self._slots = self._reader.slots  # more executors may have joined
        session.progress(planned[-1].file, pieces[-1].stop)


def _plan(source: Source[Surveyed]) -> Iterator[_Planned]:
    """The parts that have new lines."""
    file, start, counted = source.content.file, source.content.start, source.position.lines
    for part in source.content.parts:
        if part.survey.lines and (lines := part.lines_before + part.survey.lines) > counted:
            extent, has_header = extent_after(part), bool(part.survey.header or part.header)
            head = head_digest(start, extent.size)
            position = FilePosition(file.name, lines, extent.size, head, extent.crc, has_header)
            yield _Planned(
                file, NewLines(part, source.id, file.name, counted, file.modified), position
            )
