"""Ships logs to Kafka, one unchanged line a record.

The order is always: send, wait for the acknowledgements, save the position. A crash between the
last two repeats the lines since the last save. Each record says where in which file it lies, so
the job drops those.
"""

import contextlib
import io
import logging
import math
import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fraud_ip.errors import FraudIpError, UnavailableError
from fraud_ip.infra.kafka.publisher import Publisher, RecordTooLargeError
from fraud_ip.sources.files import origins
from fraud_ip.sources.files.content.last_line import quiet_seconds
from fraud_ip.sources.files.content.stream import DamagedLogError, LogStream, open_file
from fraud_ip.sources.files.content.view import FileView, RewrittenError
from fraud_ip.sources.files.identity import HEAD_BYTES, Bookmark

from .cursor import Cursor, Line, Place, locate
from .positions import Positions
from .sources import Pipe, StoppedError
from .stopping import Stop

log = logging.getLogger(__name__)

STANDARD_INPUT = "-"
RETRY_SECONDS = 1
_LINES_PER_SAVE = 10_000
_BYTES_PER_SAVE = 4 * 1024 * 1024
_PROGRESS_SECONDS = 10
_MOST_READINGS = 1000


def is_pipe(name: str) -> bool:
    """Whether a log can be read only once, and so has no position."""
    try:
        return name == STANDARD_INPUT or Path(name).is_fifo() or Path(name).is_char_device()
    except OSError:  # opening it will say why
        return False


def check_readable(name: str) -> None:
    """Raise UsageError for a file that is missing, closed to us, or in a format we cannot read."""
    if not is_pipe(name):
        with open_file(name) as file, contextlib.suppress(DamagedLogError, RewrittenError):
            LogStream(FileView(file), name, keep_hole=True)


class _Reading(NamedTuple):
    """As in `origins.FIELDS`."""

    number: int
    is_witnessed: bool


class Shipper:
    def __init__(
        self, publisher: Publisher, topic: Callable[[bytes], str], positions: Positions, stop: Stop
    ) -> None:
        """`topic` gives that of a log, from its head."""
        self._publisher, self._topic, self._positions = publisher, topic, positions
        self._stop = stop
        self._reported_at = time.monotonic()
        #: By the id of a position, for as long as all that was sent of its log is saved.
        self._readings: dict[int | None, _Reading] = {}
        self._oversized = 0
        self._damaged = 0

    @property
    def is_stopping(self) -> bool:
        return self._stop.requested

    def ship(self, name: str, pipe_patience: float) -> None:
        """Send all that is new in a finished log. Damage is reported, and held for `check`.

        A pipe cannot be read again, so its lines wait `pipe_patience` seconds for an absent Kafka.
        """
        before = self._publisher.delivered
        try:
            if is_pipe(name):
                self._ship_pipe(name, pipe_patience)
            else:
                self._ship_file(name)
        except DamagedLogError as error:
            self._report_damage(error)
        except RewrittenError:
            self._report_damage(FraudIpError(f"{name} was truncated meanwhile; use --follow"))
        log.info("%s: shipped %d lines", name, self._publisher.delivered - before)

    def forget(self, name: str) -> None:
        """Drop a file's position, so that it is shipped from its start."""
        if not is_pipe(name):
            with open_file(name) as file, contextlib.suppress(DamagedLogError, RewrittenError):
                for position in self.locate(file, name).alike:
                    self._positions.forget(position)

    def locate(
        self,
        file: io.FileIO,
        name: str,
        later_holes: Iterable[int] = (),
        bookmark: Bookmark | None = None,
    ) -> Place:
        longest = self._publisher.largest_record
        return locate(file, name, self._positions, longest, later_holes, bookmark)

    def ship_whole_lines(self, cursor: Cursor, name: str, is_witnessed: bool = False) -> None:
        """Send the lines that have their newline, up to the end or a request to stop."""
        for lines in self._batches(cursor):
            self._deliver_and_save(lines, cursor, name, is_witnessed)

    def ship_unended_line(self, cursor: Cursor, name: str, quiet: float = math.inf) -> None:
        """Send a last line that lacks a newline, of a log that has not changed for `quiet` s."""
        if cursor.is_half_written(quiet):
            log.warning("%s: its last line may be half written, so it is left for next time", name)
        elif not self._stop.requested and (lines := cursor.unended_line()):
            self._deliver_and_save(lines, cursor, name)

    def check(self) -> None:
        """Raise if anything was passed over."""
        counts = {"lines too large for Kafka": self._oversized, "damaged files": self._damaged}
        if problems := [f"{what}: {count}" for what, count in counts.items() if count]:
            raise FraudIpError(f"not everything was shipped ({'; '.join(problems)})")

    def _ship_file(self, name: str) -> None:
        with open_file(name) as file:
            cursor = self.locate(file, name).cursor
            if cursor.id is not None:
                done = cursor.position()
                log.info(
                    "%s: %d lines were shipped before; --from-start sends them again",
                    *(name, done.lines + bool(done.unended)),
                )
            self.ship_whole_lines(cursor, name)
            quiet = quiet_seconds(name, os.fstat(file.fileno()).st_mtime)
            self.ship_unended_line(cursor, name, quiet)

    def _ship_pipe(self, name: str, patience: float) -> None:
        """Each read is sent at once, since the next may be long in coming."""
        file = io.FileIO(0, closefd=False) if name == STANDARD_INPUT else open_file(name)
        name = "standard input" if name == STANDARD_INPUT else name
        with file, contextlib.suppress(StoppedError):
            cursor = Cursor(LogStream(Pipe(file, self._stop), name), self._publisher.largest_record)
            while (lines := cursor.whole_lines()) is not None:
                self._deliver_patiently(lines, cursor, name, patience)
            self._deliver_patiently(cursor.unended_line(), cursor, name, patience)

    def _deliver_patiently(
        self, lines: Sequence[Line], cursor: Cursor, name: str, patience: float
    ) -> None:
        deadline = time.monotonic() + patience
        while True:
            try:
                return self._deliver(lines, cursor, name)
            except UnavailableError as error:
                if time.monotonic() >= deadline or self._stop.wait(RETRY_SECONDS):
                    raise
                log.warning("%s; trying again", error)

    def _batches(self, cursor: Cursor) -> Iterator[list[Line]]:
        """Runs of lines, after each of which the cursor's position is right."""
        batch: list[Line] = []
        size = 0
        try:
            while not self._stop.requested and (lines := cursor.whole_lines()) is not None:
                batch += lines
                size += sum(len(line.text) for line in lines)
                if len(batch) >= _LINES_PER_SAVE or size >= _BYTES_PER_SAVE:
                    yield batch
                    batch, size = [], 0
        except (DamagedLogError, RewrittenError):
            if batch:
                yield batch
            raise
        if batch:
            yield batch

    def _deliver_and_save(
        self, lines: Sequence[Line], cursor: Cursor, name: str, is_witnessed: bool = False
    ) -> None:
        assert cursor.start
        reading = self._readings.pop(cursor.id, None) or _Reading(
            secrets.randbits(32) | 1, is_witnessed
        )
        head = origins.head_number(cursor.start.up_to(HEAD_BYTES), len(cursor.start.head))
        self._deliver(
            lines, cursor, name, (origins.VERSION, *reading, int(cursor.start.key, 16), head)
        )
        cursor.id = self._positions.save(replace(cursor.position(), path=os.fsencode(name))).id
        self._readings[cursor.id] = reading
        if len(self._readings) > _MOST_READINGS:
            del self._readings[next(iter(self._readings))]

    def _deliver(
        self, lines: Sequence[Line], cursor: Cursor, name: str, of_file: Sequence[int] = ()
    ) -> None:
        """`of_file` are the first fields of the lines' origins, unless they come from a pipe."""
        oversized, topic = [], self._topic(cursor.head)
        for number, text, *place in lines:
            headers = (
                [(origins.HEADER, origins.pack(*of_file, number, *place))] if of_file else None
            )
            try:
                self._publisher.send(topic, text, headers=headers)
            except RecordTooLargeError as error:
                oversized.append(f"{name}, line {number} is skipped: {error}")
        self._publisher.flush()
        for message in oversized:
            log.error("%s", message)
        self._oversized += len(oversized)
        if time.monotonic() - self._reported_at >= _PROGRESS_SECONDS:
            self._reported_at = time.monotonic()
            log.info("%d lines shipped so far, now from %s", self._publisher.delivered, name)

    def _report_damage(self, error: FraudIpError) -> None:
        log.error("%s", error)
        self._damaged += 1
