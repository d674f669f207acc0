"""Has Spark read pieces of files, and answer the driver's questions about them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from fraud_ip.infra.runners import Splits
from fraud_ip.infra.runners.byte_ranges import ByteRanges
from fraud_ip.infra.runners.spark import SparkRunner
from fraud_ip.sources.files.remote.pieces import FilePiece, Opened, opened

T = TypeVar("T")

PIECE_BYTES = 32 * 2**20
#: Every task is told of all the pieces of its job.
MOST_PIECES = 1000
#: Below this share of a piece, another task costs more than it saves, and adds small files.
_LEAST_SHARE = 1 / 8
_OPENING_SHARE = 1 / 512
_MOST_SLOTS = 100


@dataclass(frozen=True)
class PieceReader:
    runner: SparkRunner

    @property
    def slots(self) -> int:
        return int(min(self.runner.cores, _MOST_SLOTS))

    def splits(
        self, pieces: Sequence[FilePiece], decode: Callable[[Opened], T], sizes: Sequence[int] = ()
    ) -> Splits[T]:
        """Each is what `decode` makes of a task's pieces. `sizes` are the unpacked ones."""
        tasks = _shared_out(pieces, sizes or [p.stop - p.start for p in pieces], self.slots)
        doing = f"scanning {pieces[0].url}" + " and other files" * (pieces[0].url != pieces[-1].url)
        ranges = ByteRanges([[each[:3] for each in own] for own in tasks], doing)
        return ranges.map(lambda chunks: decode(opened(pieces, chunks)))

    def ask(self, function: Callable[..., T], questions: Sequence[tuple[Any, ...]]) -> list[T]:
        """For each piece and further arguments, the function's answer on an executor."""
        answers = []
        for first in range(0, len(questions), MOST_PIECES):
            own = questions[first : first + MOST_PIECES]
            splits = self.splits([question[0] for question in own], iter)
            answers += self.runner.collect(partial(_answers, function, own), splits)
        return answers


def _answers(
    function: Callable[..., T], questions: Sequence[tuple[Any, ...]], pieces: Opened
) -> Iterator[T]:
    return (function(questions[n][0], stored, *questions[n][1:]) for n, stored in pieces)


def _shared_out(
    pieces: Sequence[FilePiece], sizes: Sequence[int], slots: int
) -> list[list[FilePiece]]:
    """Neighbours share a task, since their lines are likely to share an hour."""
    shares = [size / PIECE_BYTES + _OPENING_SHARE for size in sizes]
    enough = min(max(sum(shares) / slots, _LEAST_SHARE), 1)
    tasks: list[list[FilePiece]] = []
    held = enough
    for piece, share in zip(pieces, shares, strict=True):
        if held + share / 2 > enough:
            tasks.append([])
            held = 0
        tasks[-1].append(piece)
        held += share
    return tasks
