"""A file as the driver knows it from the executors' survey."""

import itertools
from collections.abc import Collection, Iterator, Sequence

from fraud_ip.base.crc import joined_crc
from fraud_ip.errors import UsageError
from fraud_ip.sources.files.content.runs import Completed
from fraud_ip.sources.files.identity import Extent, Fingerprint
from fraud_ip.sources.files.inputs import RemoteFile
from fraud_ip.sources.files.remote import reading, tasks
from fraud_ip.sources.files.remote.pieces import FilePiece
from fraud_ip.sources.files.remote.reading import PieceReader
from fraud_ip.sources.files.remote.tasks import WINDOW_BYTES, Part, Survey


class Surveyed:
    """Its parts go as far as it could be read, and `error` says why no further."""

    def __init__(
        self, reader: PieceReader, file: RemoteFile, found: Sequence[tuple[FilePiece, Survey]]
    ) -> None:
        self._reader, self.file, self.name = reader, file, file.url
        self.parts = list(_parts(found))
        self.start = found[0][1].start if found else Fingerprint(0, b"")
        self.error = self.parts[-1].survey.error if found else None

    def with_hole(self) -> "Surveyed":
        pieces = [part.piece._replace(keeps_hole=True) for part in self.parts]
        return _surveyed(self._reader, [self.file], [pieces])[0]

    def measure(self, sizes: Collection[int]) -> tuple[list[Extent], int]:
        size = self.parts[-1].before.size + self.parts[-1].survey.size
        if self.error and max(sizes) >= size:
            raise self.error
        reached = list(map(extent_after, self.parts))
        unknown = set(sizes).difference(extent.size for extent in reached)
        questions = [
            (piece, before, own)
            for piece, survey, _, before, _ in self.parts
            if (own := [end for end in unknown if 0 < end - before.size <= survey.size])
        ]
        return [*reached, *itertools.chain(*self._reader.ask(tasks.measure, questions))], size

    def completed(self, size: int) -> tuple[Completed, str] | None:
        """What `completed_line` finds, and the W3C header above it."""
        for part in self.parts:
            if 0 < (own := size - part.before.size) < part.survey.size:
                (found,) = self._reader.ask(tasks.completed, [(part.piece, own)])
                return found and (found, part.survey.header or part.header)
        return None


def survey_files(reader: PieceReader, files: Sequence[RemoteFile]) -> list[Surveyed]:
    """Raises UsageError if one is in a format that cannot be read."""
    windows = {file: _windows(file) for file in files}
    asked = [(window,) for own in windows.values() for window in own]
    answers = iter(reader.ask(tasks.find_cut, asked))
    cuts = {file: [next(answers) for _ in own] for file, own in windows.items()}
    found = _surveyed(reader, files, [_pieces(file, cuts[file]) for file in files])
    for index, each in enumerate(found):
        if isinstance(each.error, UsageError):
            raise each.error
        first = each.parts[0] if each.parts else None
        if first and first.piece.stop < each.file.size and not first.survey.is_plain:  # UTF-16
            (found[index],) = _surveyed(reader, [each.file], [_pieces(each.file, [])])
    return found


def extent_after(part: Part) -> Extent:
    """The file's, up to the part's last line."""
    before, own = part.before, part.survey.extent
    return Extent(before.size + own.size, joined_crc(before.crc, own.crc, own.size))


def _windows(file: RemoteFile) -> list[FilePiece]:
    """Where it may be cut, after its first bytes. No piece is much smaller than the others."""
    count = round(file.size / reading.PIECE_BYTES)
    starts = (file.size * number // count for number in range(count if count > 1 else 0))
    return [FilePiece(file.url, start, start + WINDOW_BYTES) for start in starts]


def _pieces(file: RemoteFile, cuts: Sequence[int | None]) -> list[FilePiece]:
    starts = [cut for cut in cuts if cut is not None] if cuts and cuts[0] == 0 else [0]
    bounds = itertools.pairwise([*starts, file.size])
    return [FilePiece(file.url, start, stop, file.quiet) for start, stop in bounds if start < stop]


def _surveyed(
    reader: PieceReader, files: Sequence[RemoteFile], pieces: Sequence[Sequence[FilePiece]]
) -> list[Surveyed]:
    surveys = iter(reader.ask(tasks.survey, [(piece,) for own in pieces for piece in own]))
    return [
        Surveyed(reader, file, [(piece, next(surveys)) for piece in own])
        for file, own in zip(files, pieces, strict=True)
    ]


def _parts(found: Sequence[tuple[FilePiece, Survey]]) -> Iterator[Part]:
    lines, before, header = 0, Extent(), ""
    for piece, survey in found:
        yield (part := Part(piece, survey, lines, before, header))
        if survey.error:
            return
        lines, before, header = lines + survey.lines, extent_after(part), survey.header or header
