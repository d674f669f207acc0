"""Runs the Spark jobs that read pieces of files."""

import contextlib
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from pyspark.sql import DataFrame

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.jvm.gateway import transient_errors
from fraud_ip.infra.jvm.session import spark_session
from fraud_ip.infra.runners.byte_ranges import ByteRanges
from fraud_ip.infra.storage.hadoop import hadoop_configuration
from fraud_ip.pipeline.executors import task_slots
from fraud_ip.settings import Settings
from fraud_ip.sources.files.remote.pieces import Piece
from fraud_ip.sources.files.remote.tasks import ANSWERS_SCHEMA, AskingTask

T = TypeVar("T")

PIECE_BYTES = 32 * 2**20
#: Every task is told of all the pieces of its job.
MOST_PIECES = 1000
#: Below this share of a piece, another task costs more than it saves, and adds small files.
_LEAST_SHARE = 1 / 8
_OPENING_SHARE = 1 / 512
_MOST_SLOTS = 100


class Reader:
    def __init__(self, settings: Settings) -> None:
        self.spark = spark_session(settings)
        with transient_errors("preparing Spark to read files"):
            self._ranges = ByteRanges(self.spark, hadoop_configuration(settings.spark))

    @property
    def slots(self) -> int:
        return int(min(task_slots(self.spark.sparkContext), _MOST_SLOTS))

    @contextlib.contextmanager
    def reading(
        self, pieces: Sequence[Piece], sizes: Sequence[int] = ()
    ) -> Iterator[tuple[DataFrame, int]]:
        """The pieces' chunks, and in how many tasks. `sizes` are the unpacked ones, if known."""
        sizes = sizes or [piece.stop - piece.start for piece in pieces]
        tasks = _shared_out(pieces, sizes, self.slots)
        more = " and other files" if pieces[0].url != pieces[-1].url else ""
        with transient_errors(f"scanning {pieces[0].url}{more}"):
            yield self._ranges.read([[each[:3] for each in task] for task in tasks]), len(tasks)

    def ask(self, function: Callable[..., T], questions: Sequence[tuple[Any, ...]]) -> list[T]:
        """For each piece and further arguments, the function's answer on an executor."""
        answers = []
        for first in range(0, len(questions), MOST_PIECES):
            own = questions[first : first + MOST_PIECES]
            with self.reading([question[0] for question in own]) as (chunks, _):
                rows = chunks.mapInArrow(AskingTask(function, own), ANSWERS_SCHEMA).collect()
            answers += [pickle.loads(row.answer) for row in sorted(rows)]
        for answer in answers:
            if isinstance(answer, FraudIpError):
                raise answer
        return answers


def _shared_out(pieces: Sequence[Piece], sizes: Sequence[int], slots: int) -> list[list[Piece]]:
    """Neighbours share a task, since their lines are likely to share an hour."""
    shares = [size / PIECE_BYTES + _OPENING_SHARE for size in sizes]
    enough = min(max(sum(shares) / slots, _LEAST_SHARE), 1)
    tasks: list[list[Piece]] = []
    held = enough
    for piece, share in zip(pieces, shares, strict=True):
        if held + share / 2 > enough:
            tasks.append([])
            held = 0
        tasks[-1].append(piece)
        held += share
    return tasks
