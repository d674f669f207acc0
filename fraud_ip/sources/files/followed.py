"""Live logs as a source. A batch has what is new in all of them."""

import contextlib
import glob
import itertools
import logging
import math
import os
import re
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from fraud_ip.base import compression
from fraud_ip.base.ongoing_warning import OngoingWarning
from fraud_ip.parsing.parser import LogParser
from fraud_ip.sources import Batch, End, JobSource
from fraud_ip.sources.files.blocks import Batcher, Block, BlockReader, Blocks
from fraud_ip.sources.files.cadence import Cadence
from fraud_ip.sources.files.content.runs import Content
from fraud_ip.sources.files.content.view import FileView
from fraud_ip.sources.files.identity import HEAD_BYTES, Bookmark, Extent, Known
from fraud_ip.sources.files.rotation import Follower, Generation, first_since, is_rotated_name
from fraud_ip.sources.files.scan import FILES_TO_COME, Behind, Scan
from fraud_ip.tables import layout
from fraud_ip.tables.log import layered
from fraud_ip.tables.log.commit import State
from fraud_ip.tables.log.writer import Writer

log = logging.getLogger(__name__)

MOST_LOGS = 500
#: How often the open files and the inbox are looked at, and how often the folders.
_POLL_SECONDS, _SEARCH_SECONDS = 0.2, 2
#: What is known of stored rows is held for so long.
_READER_SECONDS = 3600


class FollowedFiles(JobSource):
    """`patterns` are absolute paths or globs. Its lag is an estimate."""

    is_live = True

    def __init__(
        self, writer: Writer, parser: LogParser, stop: threading.Event, patterns: Sequence[str]
    ) -> None:
        self._scan = Scan(writer, parser, stop, is_live=True)
        self._writer, self._patterns = writer, patterns
        self._followers: dict[Path, Follower] = {}
        self._cadence, self._too_many = Cadence(writer.storage.is_bucket), OngoingWarning()

    def close(self) -> None:
        for follower in self._followers.values():
            follower.close()

    def resume(self) -> None:
        """It commits from when on each log is followed, before any of it can be rotated away."""
        for follower in self._followers.values():
            follower.forget()
        self._waiting: list[Block] = []
        self._renew()
        self._find_logs()
        self._searched = -math.inf

    def batches(self) -> Generator[Batch | None, None, None]:
        stop, storage, inbox = self._scan.stop, self._writer.storage, None
        while not stop.wait(_POLL_SECONDS):
            if self._is_overtaken():
                self.resume()
            elif not self._waiting and time.monotonic() - self._renewed > _READER_SECONDS:
                self._renew()
            if self._cadence.may_read:
                with contextlib.closing(self._blocks(self._due_followers())) as blocks:
                    yield from self._unless_it_may_wait(blocks)
            if self._cadence.take_tick():
                yield Batch(None, lambda state: End(state, [FILES_TO_COME] * bool(self._waiting)))
            elif storage.is_bucket or inbox != (inbox := storage.stat(layout.INBOX)):
                yield None
        if not self._is_overtaken():
            yield from self._batches_of(iter(()))

    def _is_overtaken(self) -> bool:
        """Whether a scan beside this process may have stored lines that it has read."""
        return self._scans != self._writer.state.scans

    def _due_followers(self) -> list[Follower]:
        if time.monotonic() - self._searched < _SEARCH_SECONDS:
            return [each for each in self._followers.values() if each.has_grown()]
        self._find_logs()
        self._searched = time.monotonic()
        return list(self._followers.values())

    def _unless_it_may_wait(self, blocks: Blocks) -> Iterator[Batch]:
        for block in blocks:
            if not (block and self._cadence.may_wait(block.lines.data)):
                yield from self._batches_of(itertools.chain([block], blocks))
                return
            self._waiting.append(block)
        if self._cadence.is_overdue:
            yield from self._batches_of(iter(()))

    def _batches_of(self, blocks: Blocks) -> Iterator[Batch]:
        """After those that wait."""
        waiting, self._waiting = self._waiting, []
        batcher = Batcher(self._scan, itertools.chain(waiting, blocks), self._behind)
        for batch in batcher.batches():
            self._cadence.begin_batch()
            yield Batch(batcher, partial(self._end, batcher, batch))
            if self._scan.stop.is_set() or self._is_overtaken():
                return

    def _renew(self) -> None:
        scan, self._renewed = self._scan, time.monotonic()
        scan.known, self._scans = Known(scan.writer.state.files), scan.writer.state.scans
        self._reader = BlockReader(scan, lambda name, ending: None)

    def _find_logs(self) -> None:
        writer = self._writer
        saved, found, since = writer.state.followed, dict[Path, int](), dict[str, int]()
        for pattern in self._patterns:
            paths = live_logs(pattern)
            since[pattern] = saved.get(pattern) or time.time_ns()
            for path in paths:  # one that appears later may have been rotated already
                found[path] = saved.get(str(path)) or saved.get(pattern) or first_since(path)
        for path, follower in list(self._followers.items()):
            if path not in found and not follower.has_files():
                del self._followers[path]
        new = [path for path in found if path not in self._followers]
        room = MOST_LOGS - len(self._followers)
        for path in sorted(new, key=first_since, reverse=True)[:room]:
            self._followers[path] = Follower(path, found[path])
            log.info("following %s", path)
        too_many = (
            f"more than {MOST_LOGS} logs match, and the others are not read; narrow the globs"
        )
        self._too_many.set(too_many if len(new) > room else None)
        since |= {str(path): each.since for path, each in self._followers.items()}
        if changed := layered.changes(saved, since):
            writer.commit("start", replace(writer.state, followed=layered.updated(saved, changed)))

    def _blocks(self, followers: Sequence[Follower]) -> Generator[Block | None, None, None]:
        for follower in followers:
            with contextlib.closing(follower.look()) as generations:
                for generation in generations:
                    with follower.reading(generation):
                        yield from self._new_in(generation)

    def _new_in(self, own: Generation) -> Blocks:
        content = Content(FileView(own.file), own.name, own.bookmark)
        content.has_ended = own.is_settled and not own.is_live
        is_being_made = not (own.was_live or own.is_settled)
        if is_being_made and content.from_start().is_packed:
            return
        recognition = self._reader.recognise(content)
        if (recognition.is_new and not own.is_ours) or (is_being_made and recognition.originals):
            return
        reached = None
        for block in self._reader.blocks(recognition, Path(own.name)):
            yield block
            reached = block.position if block and block.position.size else reached
        if reached and own.was_live:
            tail = content.from_start().bytes_before(reached.size, HEAD_BYTES)
            own.bookmark = Bookmark(Extent(reached.size, reached.crc), tail)

    def _behind(self, has_more: bool) -> Behind:
        return [FILES_TO_COME] * (has_more and len(self._followers) > 1)

    def _end(self, batcher: Batcher, batch: Batch, state: State) -> End:
        end, lag = batch.end(replace(state, last_intake=self._writer.clock())), 0
        if block := batcher.following:
            left, at = len(block.lines.data) + block.left, block.position
            lag = left * at.lines // max(at.size, 1)
        self.last_lag = lag
        return end


def live_logs(pattern: str) -> list[Path]:
    """A path itself, or the files that a glob matches but for the rotated and the compressed."""
    if pattern == glob.escape(pattern) or os.path.lexists(pattern):
        return [Path(pattern)]
    files = (Path(name) for name in glob.glob(pattern, recursive=True))  # noqa: PTH207
    return without_rotated([path for path in files if path.is_file()])


def without_rotated(paths: Sequence[Path]) -> list[Path]:
    """A follower finds them by itself."""
    plain = [path for path in paths if not re.search(f"{compression.SUFFIX}$", path.name)]
    plain = [
        path for path in plain if not (path.suffix[1:].isdigit() and path.with_suffix("").is_file())
    ]
    live: list[Path] = []
    by_stem: dict[tuple[Path, str], list[Path]] = {}
    for path in sorted(plain, key=lambda path: (len(path.name), path)):
        stems = (path.name[: cut.start()] for cut in re.finditer("[._-]", path.name))
        kin = (other for stem in stems for other in by_stem.get((path.parent, stem), ()))
        if not any(is_rotated_name(other, path.name) for other in kin):
            by_stem.setdefault((path.parent, path.stem), []).append(path)
            live.append(path)
    return live
