"""Follows a live log through rotation, for `run` and the producer.

A rotation is never detected as an event. Each look gives the live file, and the rotated files
beside it that changed since the follower last had them all. Its caller takes what is new in them,
by content. Rename, copy-truncate, compression and a rotation while nobody looked are thus one case.
"""

import contextlib
import io
import logging
import os
import re
import stat
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fraud_ip.base import compression
from fraud_ip.errors import UsageError
from fraud_ip.sources.files.content.stream import DamagedLogError, open_file
from fraud_ip.sources.files.content.view import RewrittenError
from fraud_ip.sources.files.identity import Bookmark

log = logging.getLogger(__name__)

#: A rotated file that is unchanged for this long has ended: its last line needs no newline.
_SETTLED_NS = 5 * 10**9
#: How long a rotated file stays in view, for a server that is slow to reopen its log.
_GRACE_NS = 600 * 10**9

#: A log that is trimmed in place is half written for a moment.
_REWRITING_SECONDS = 0.2

_Identity = tuple[int, int]


def is_rotated_name(live: Path, name: str) -> bool:
    """Whether a name is one that rotation gives: a number or date added, perhaps compressed."""
    numbered = rf"{re.escape(live.name)}[._-]\d[\d._T:-]*"
    dated = rf"{re.escape(live.stem)}[._-]\d{{4}}-?\d\d-?\d\d[\d._T:-]*{re.escape(live.suffix)}"
    return bool(re.fullmatch(rf"({numbered}|{dated})({compression.SUFFIX})?", name))


def first_since(path: Path) -> int:
    """For a log that was never followed: its earlier rotated files are left alone."""
    with contextlib.suppress(OSError):
        return min(path.stat().st_mtime_ns, time.time_ns())
    return time.time_ns()


@dataclass
class Generation:
    """A file that may have new lines. Its reader keeps `bookmark` current."""

    file: io.FileIO
    is_live: bool
    #: Whether it had the live name, or has one that rotation gives. A file with any other name,
    #: such as access.log.old, must prove by its content that it is this log.
    was_live: bool
    is_ours: bool
    is_settled: bool
    #: The files that came after it, oldest first.
    later: Sequence[io.FileIO]
    bookmark: Bookmark | None
    #: Its reader sets it to have the file at the next look too, changed or not.
    is_unfinished: bool = False

    @property
    def name(self) -> str:
        return str(self.file.name)


class Follower:
    """Rotated files from before `since`, in nanoseconds, are done. Keep that for the next start."""

    def __init__(self, path: Path, since: int, clock: Callable[[], int] = time.time_ns) -> None:
        self.path, self.since, self._clock = path, since, clock
        #: Every file that had the live name stays open, in case it is moved away or deleted.
        self._held: dict[_Identity, io.FileIO] = {}
        self._done: set[tuple[object, ...]] = set()
        self._bookmarks: dict[_Identity, Bookmark] = {}
        self._warned: set[str] = set()
        self._stamp: object = None

    def close(self) -> None:
        while self._held:
            self._held.popitem()[1].close()

    def forget(self) -> None:
        """What was read may not have been stored, so the next look gives every file."""
        self._done, self._stamp = set(), None

    def has_grown(self) -> bool:
        """Whether the live file, or one that was, has changed since the last look. It is cheap."""
        return self._stamp != self._current_stamp()

    def has_files(self) -> bool:
        return bool(self._held)

    def look(self) -> Generator[Generation, None, None]:
        """Those that have changed: rotated files first, oldest first, and then the live one."""
        live = self._open_live()
        if (
            live
            and (mark := self._bookmarks.get(identity := _identity(_status(live))))
            and _status(live).st_size < mark.extent.size
        ):
            del self._bookmarks[identity]
            time.sleep(_REWRITING_SECONDS)
        written_at = min(_status(live).st_mtime_ns, self._clock()) if live else self.since
        self._stamp, seen, is_complete = self._current_stamp(live), set(), True
        with contextlib.ExitStack() as opened:
            files = [file for file in self._held.values() if file is not live]
            files += [opened.enter_context(file) for file in self._open_siblings()]
            files.sort(key=lambda file: _status(file).st_mtime_ns)
            files += [live] if live else []
            for number, file in enumerate(files, 1):
                found = _status(file)
                identity = _identity(found)
                is_settled = self._clock() - found.st_ctime_ns > _SETTLED_NS
                state = (identity, found.st_size, found.st_ctime_ns, is_settled, file is live)
                seen.add(state)
                if state in self._done:
                    continue
                was_live = identity in self._held
                is_ours = was_live or is_rotated_name(self.path, Path(str(file.name)).name)
                own = Generation(
                    *(file, file is live, was_live, is_ours, is_settled, files[number:]),
                    self._bookmarks.get(identity),
                )
                yield own
                if own.bookmark:
                    self._bookmarks[identity] = own.bookmark
                if own.is_unfinished:
                    self._stamp, is_complete = None, False
                else:
                    self._done.add(state)
            in_view = {_identity(_status(file)) for file in files}
        self._bookmarks = {key: mark for key, mark in self._bookmarks.items() if key in in_view}
        self._done &= seen
        if is_complete:
            self._let_go(live, written_at)

    @contextlib.contextmanager
    def reading(self, generation: Generation) -> Iterator[None]:
        """One file's fault holds up no other."""
        try:
            yield
        except RewrittenError:
            generation.is_unfinished = True
        except (DamagedLogError, UsageError) as error:
            if generation.is_settled:  # until then, it may be half compressed
                self.warn(str(error))

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)

    def _current_stamp(self, live: io.FileIO | None = None) -> object:
        found = list(map(_status, self._held.values()))
        with contextlib.suppress(OSError):
            found.append(_status(live) if live else self.path.stat())
        return [(_identity(each), each.st_size, each.st_ctime_ns) for each in found]

    def _open_live(self) -> io.FileIO | None:
        try:
            file = open_file(self.path)
        except UsageError as error:
            self.warn(f"{error}; waiting for it")
            return None
        held = self._held.setdefault(_identity(_status(file)), file)
        if held is not file:
            file.close()
        return held

    def _open_siblings(self) -> list[io.FileIO]:
        """The rotated files that changed lately, other than those held open."""
        try:
            with os.scandir(self.path.parent) as entries:
                names = [entry.name for entry in entries if entry.name.startswith(self.path.stem)]
        except OSError as error:
            self.warn(f"cannot look for rotated files in {self.path.parent}: {error.strerror}")
            return []
        files = []
        for name in names:
            if is_rotated_name(self.path, name) or name.startswith(self.path.name):
                with contextlib.suppress(FileNotFoundError):
                    files += self._open_sibling(self.path.with_name(name))
        return files

    def _open_sibling(self, path: Path) -> list[io.FileIO]:
        found = path.lstat()
        # A rename changes only ctime, which tells a file rotated since from an older one.
        is_recent = found.st_mtime_ns >= self.since and found.st_ctime_ns > self.since
        if path == self.path or _identity(found) in self._held:
            return []
        if not (is_recent and stat.S_ISREG(found.st_mode)):
            return []
        try:
            return [open_file(path)]
        except UsageError as error:
            self.warn(str(error))
            return []

    def _let_go(self, live: io.FileIO | None, written_at: int) -> None:
        """Close and stop looking at the rotated files that have long been quiet."""
        for identity, file in list(self._held.items()):
            if file is not live and self._clock() - _status(file).st_ctime_ns > _GRACE_NS:
                self._held.pop(identity).close()
        if written_at - self.since > 2 * _GRACE_NS:
            self.since = written_at - _GRACE_NS
            self._warned.clear()


def _status(file: io.FileIO) -> os.stat_result:
    return os.fstat(file.fileno())


def _identity(found: os.stat_result) -> _Identity:
    return found.st_dev, found.st_ino
