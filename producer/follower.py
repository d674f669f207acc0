"""Ships what is new in live logs and their rotated files."""

import contextlib
import io
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from fraud_ip.errors import FraudIpError, UnavailableError, UsageError
from fraud_ip.sources.files.content.stream import DamagedLogError, LogStream
from fraud_ip.sources.files.content.view import FileView
from fraud_ip.sources.files.rotation import Follower, Generation, first_since

from .cursor import kept_lines
from .positions import Positions
from .shipper import RETRY_SECONDS, Shipper
from .stopping import Stop

log = logging.getLogger(__name__)

_LOOK_EVERY, _CHECK_EVERY = 0.25, 5


def follow(logs: Sequence["LiveLog"], stop: Stop, is_replaced: Callable[[], bool]) -> None:
    """Look at each log in turn, waiting out any time that Kafka is away.

    It ends when it is told to stop, or when the topic is no longer the same one.
    """
    checked = time.monotonic()
    while True:
        pause = _LOOK_EVERY
        try:
            for each in logs:
                each.look()
        except UnavailableError as error:
            if stop.requested:
                raise
            log.warning("%s; trying again", error)
            pause = RETRY_SECONDS
        if stop.wait(pause):
            return
        if time.monotonic() - checked > _CHECK_EVERY:
            with contextlib.suppress(FraudIpError):  # sending meets and reports the same fault
                if is_replaced():
                    return
            checked = time.monotonic()


class LiveLog:
    def __init__(
        self,
        path: Path,
        shipper: Shipper,
        positions: Positions,
        clock: Callable[[], int] = time.time_ns,
        since: int | None = None,
    ) -> None:
        """`since` is where `run` has left off, for a log that no producer has followed."""
        self._shipper, self._positions = shipper, positions
        if (saved := positions.since(path)) is not None:
            since = saved
        positions.save_since(path, since := first_since(path) if since is None else since)
        #: Whether the last look had all that there was, so that a new file is new to everybody.
        self._is_watching = False
        self._follower = Follower(path, since, clock)

    def close(self) -> None:
        self._follower.close()

    def look(self) -> None:
        follower, since = self._follower, self._follower.since
        was_watching, self._is_watching = self._is_watching, False
        with contextlib.closing(follower.look()) as generations:
            for generation in generations:
                with follower.reading(generation):
                    self._ship(generation, was_watching)
                generation.is_unfinished |= self._shipper.is_stopping
        self._is_watching = True
        if follower.since != since:
            self._positions.save_since(follower.path, follower.since)

    def _ship(self, own: Generation, was_watching: bool) -> None:
        shipper, later_holes = self._shipper, _holes(own.later if own.is_ours else ())
        place = shipper.locate(own.file, own.name, later_holes, own.bookmark)
        if not (own.is_ours or place.alike):
            return
        if place.is_earlier_copy and not own.was_live:
            if own.is_settled:  # until then, it may be half copied
                self._follower.warn(
                    f"skipped {own.name}: it seems a shorter copy of a log that was shipped"
                )
            return
        cursor, is_new = place.cursor, place.cursor.id is None and own.is_live
        if is_new and (earlier := self._positions.newest_at(self._follower.path)):
            cursor.kept_lines = kept_lines(own.file, earlier)
        shipper.ship_whole_lines(cursor, own.name, is_new and was_watching)
        own.bookmark = cursor.bookmark()
        if own.is_settled and not own.is_live:
            shipper.ship_unended_line(cursor, own.name)


def _holes(files: Sequence[io.FileIO]) -> Iterator[int]:
    for file in files:
        with contextlib.suppress(DamagedLogError, UsageError):
            yield LogStream(FileView(file), str(file.name)).hole
