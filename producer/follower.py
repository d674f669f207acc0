"""Follows live logs through rotation.

A rotation is never detected as an event. Each look ships whatever is new, by content, in the live
file and in the rotated files beside it that changed since the follower last had them all. Rename,
copy-truncate, compression and a rotation while the producer was down are thus one case.
"""

import contextlib
import io
import logging
import os
import re
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from fraud_ip.base import compression
from fraud_ip.errors import UnavailableError, UsageError
from fraud_ip.sources.files.content.stream import DamagedLogError, LogStream, open_file
from fraud_ip.sources.files.content.view import FileView, RewrittenError
from fraud_ip.sources.files.identity import Bookmark

from .cursor import Cursor, Place
from .positions import Positions
from .shipper import RETRY_SECONDS, Shipper
from .stopping import Stop

log = logging.getLogger(__name__)

_LOOK_EVERY = 0.25
#: A rotated file that is unchanged for this long has ended: its last line needs no newline.
_SETTLED_NS = 5 * 10**9
#: How long a rotated file stays in view, for a server that is slow to reopen its log.
_GRACE_NS = 600 * 10**9

_Identity = tuple[int, int]


def follow(followers: Sequence["Follower"], stop: Stop) -> None:
    """Look at each log in turn until told to stop, waiting out any time that Kafka is away."""
    while True:
        pause = _LOOK_EVERY
        try:
            for follower in followers:
                follower.look()
        except UnavailableError as error:
            if stop.requested:
                raise
            log.warning("%s; trying again", error)
            pause = RETRY_SECONDS
        if stop.wait(pause):
            return


def is_rotated_name(live: Path, name: str) -> bool:
    """Whether a name is one that rotation gives: a number or date added, perhaps compressed."""
    numbered = rf"{re.escape(live.name)}[._-]\d[\d._T:-]*"
    dated = rf"{re.escape(live.stem)}[._-]\d{{4}}-?\d\d-?\d\d[\d._T:-]*{re.escape(live.suffix)}"
    return bool(re.fullmatch(rf"({numbered}|{dated})({compression.SUFFIX})?", name))


class Follower:
    """One live log. Rotated files from before it was first followed are left alone."""

    def __init__(
        self,
        path: Path,
        shipper: Shipper,
        positions: Positions,
        clock: Callable[[], int] = time.time_ns,
    ) -> None:
        self._path, self._shipper, self._positions, self._clock = path, shipper, positions, clock
        #: Every file that had the live name stays open, in case it is moved away or deleted.
        self._held: dict[_Identity, io.FileIO] = {}
        self._done: set[tuple[object, ...]] = set()
        self._seen: set[tuple[object, ...]] = set()
        self._bookmarks: dict[_Identity, Bookmark] = {}
        self._warned: set[str] = set()
        #: The files of the present look, oldest first.
        self._generations: list[io.FileIO] = []
        since = positions.since(path)
        if since is None:
            with open_file(path) as file:
                since = min(_status(file).st_mtime_ns, clock())
            positions.save_since(path, since)
        self._since = since

    def close(self) -> None:
        while self._held:
            self._held.popitem()[1].close()

    def look(self) -> None:
        """Ship what is new: rotated files first, oldest first, and then the live one."""
        self._seen = set()
        live = self._open_live()
        written_at = min(_status(live).st_mtime_ns, self._clock()) if live else self._since
        with contextlib.ExitStack() as opened:
            rotated = [file for file in self._held.values() if file is not live]
            rotated += [opened.enter_context(file) for file in self._open_siblings()]
            rotated.sort(key=lambda file: _status(file).st_mtime_ns)
            self._generations = [*rotated, live] if live else rotated
            in_view = {_identity(_status(file)) for file in self._generations}
            self._bookmarks = {k: mark for k, mark in self._bookmarks.items() if k in in_view}
            complete = [self._visit(file, self._ship_rotated) for file in rotated]
        if live:
            self._visit(live, self._ship_live)
        self._done &= self._seen
        if all(complete):
            self._let_go(live, written_at)

    def _open_live(self) -> io.FileIO | None:
        try:
            file = open_file(self._path)
        except UsageError as error:
            self._warn(f"{error}; waiting for it")
            return None
        held = self._held.setdefault(_identity(_status(file)), file)
        if held is not file:
            file.close()
        return held

    def _open_siblings(self) -> list[io.FileIO]:
        """The rotated files that changed lately, other than those held open."""
        try:
            with os.scandir(self._path.parent) as entries:
                names = [entry.name for entry in entries if entry.name.startswith(self._path.stem)]
        except OSError as error:
            self._warn(f"cannot look for rotated files in {self._path.parent}: {error.strerror}")
            return []
        files = []
        for name in names:
            if is_rotated_name(self._path, name) or name.startswith(self._path.name):
                with contextlib.suppress(FileNotFoundError):
                    files += self._open_sibling(self._path.with_name(name))
        return files

    def _open_sibling(self, path: Path) -> list[io.FileIO]:
        found = path.lstat()
        # A rename changes only ctime, which tells a file rotated since from an older one.
        is_recent = found.st_mtime_ns >= self._since and found.st_ctime_ns > self._since
        if path == self._path or _identity(found) in self._held:
            return []
        if not (is_recent and stat.S_ISREG(found.st_mode)):
            return []
        try:
            return [open_file(path)]
        except UsageError as error:
            self._warn(str(error))
            return []

    def _visit(self, file: io.FileIO, ship: Callable[[io.FileIO], None]) -> bool:
        """Ship a file unless it is as it was the last time. False if it needs another look."""
        found = _status(file)
        state = (_identity(found), found.st_size, found.st_ctime_ns, self._is_settled(file), ship)
        self._seen.add(state)
        if state not in self._done:
            try:
                ship(file)
            except RewrittenError:
                return False
            except (DamagedLogError, UsageError) as error:
                if self._is_settled(file):  # until then, it may be half compressed
                    self._warn(str(error))
            self._done.add(state)
        return True

    def _ship_live(self, file: io.FileIO) -> None:
        self._ship(file, self._locate(file, str(self._path)).cursor, str(self._path))

    def _ship_rotated(self, file: io.FileIO) -> None:
        name, is_settled = str(file.name), self._is_settled(file)
        was_live = name == str(self._path)
        # Under any other name, such as access.log.old, it must prove that it is our log.
        is_ours = was_live or is_rotated_name(self._path, Path(name).name)
        place = self._locate(file, name, self._holes_after(file) if is_ours else ())
        if not (is_ours or place.alike):
            return
        if place.is_earlier_copy and not was_live:
            if is_settled:  # until then, it may be half copied
                self._warn(f"skipped {name}: it seems a shorter copy of a log that was shipped")
            return
        self._ship(file, place.cursor, name)
        if is_settled:
            self._shipper.ship_unended_line(place.cursor, name)

    def _locate(self, file: io.FileIO, name: str, later_holes: Iterable[int] = ()) -> Place:
        bookmark = self._bookmarks.get(_identity(_status(file)))
        return self._shipper.locate(file, name, later_holes, bookmark)

    def _ship(self, file: io.FileIO, cursor: Cursor, name: str) -> None:
        self._bookmarks[identity := _identity(_status(file))] = cursor.bookmark()
        self._shipper.ship_whole_lines(cursor, name)
        self._bookmarks[identity] = cursor.bookmark()

    def _holes_after(self, file: io.FileIO) -> Iterator[int]:
        for later in self._generations[self._generations.index(file) + 1 :]:
            with contextlib.suppress(DamagedLogError, UsageError):
                yield LogStream(FileView(later), str(later.name)).hole

    def _let_go(self, live: io.FileIO | None, written_at: int) -> None:
        """Close and stop looking at the rotated files that have long been quiet."""
        if self._shipper.is_stopping:  # so the look may have been cut short
            return
        for identity, file in list(self._held.items()):
            if file is not live and self._clock() - _status(file).st_ctime_ns > _GRACE_NS:
                self._held.pop(identity).close()
        if written_at - self._since > 2 * _GRACE_NS:
            self._since = written_at - _GRACE_NS
            self._positions.save_since(self._path, self._since)
            self._warned.clear()

    def _is_settled(self, file: io.FileIO) -> bool:
        return self._clock() - _status(file).st_ctime_ns > _SETTLED_NS

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)


def _status(file: io.FileIO) -> os.stat_result:
    return os.fstat(file.fileno())


def _identity(found: os.stat_result) -> _Identity:
    return found.st_dev, found.st_ino
