"""Keeps an exported file current, and tells the server after each change."""

import contextlib
import logging
from dataclasses import dataclass
from pathlib import Path

from fraud_ip.base.ongoing_warning import OngoingWarning
from fraud_ip.base.pacer import Pacer
from fraud_ip.enforce.export.blocked import Blocked
from fraud_ip.enforce.export.formats import WITH_CHALLENGES, BlockList, render
from fraud_ip.enforce.export.live import POLL_SECONDS, RETRY_SECONDS, LiveSelection
from fraud_ip.enforce.export.memory import LastExport
from fraud_ip.enforce.export.reloading import Reloader
from fraud_ip.enforce.export.selection import Criteria
from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import LocalStorage, local_path
from fraud_ip.infra.storage.out_file import NoRoomError, OutFile
from fraud_ip.lookup import Lookup
from fraud_ip.settings import Settings
from fraud_ip.tables.log import reserve

log = logging.getLogger(__name__)

_MOST_NAMED = 5


@dataclass(frozen=True)
class Target:
    file: OutFile
    format: str
    #: A shell command, and the fewest seconds from one run of it to the next.
    command: str | None
    interval: float


class Watch:
    def __init__(
        self, settings: Settings, lookup: Lookup, criteria: Criteria, target: Target
    ) -> None:
        self._settings, self._target = settings, target
        self._lookup = lookup
        self._live = LiveSelection(settings, criteria, self._may_start_empty)
        self._memory = LastExport(target.file.path)
        self._wanted: Blocked | None = None
        self._done: Blocked | None = None
        self._written: BlockList | None = None
        self._reloader = Reloader(target.command, target.interval)
        self._said: list[str] = []
        self._unreadable, self._unwritable = OngoingWarning(), OngoingWarning()

    @property
    def warning(self) -> str | None:
        """Why the server may not have the present list."""
        return self._unreadable.text or self._unwritable.text or self._reloader.failure.text

    def run(self, pacer: Pacer) -> None:
        """Until it is stopped. The file stays as it is then."""
        try:
            while not pacer.wait(self.step()):
                pass
        finally:
            self._reloader.finish()

    def step(self) -> float | None:
        """Bring the file up to date. It gives the seconds until the next step, if they matter."""
        self._follow()
        self._keep_file()
        if pause := self._reloader.step():
            return min(pause, POLL_SECONDS)
        return RETRY_SECONDS if self._unreadable.text or self._unwritable.text else None

    def _follow(self) -> None:
        try:
            self._lookup = self._lookup.refresh()
            has_news = self._live.poll(self._lookup)
            if self._unreadable.text:
                log.info("the file is kept current again")
            self._unreadable.set(None)
        except (FraudIpError, OSError) as error:
            self._unreadable.set(
                f"{error}; the last file stays until that is mended, and its entries still expire"
            )
            has_news = self._live.make_do(self._lookup)
        if has_news:
            found, warnings = self._live.blocked, self._live.selected.warnings
            is_whole = self._target.format in WITH_CHALLENGES
            self._wanted = found if is_whole else found.without_challenges
            for warning in warnings:
                if warning not in self._said:
                    log.warning("%s", warning)
            self._said = warnings
        elif not self._live.has_read:
            self._wanted = self._wanted or self._recall()
            self._wanted = self._wanted and self._wanted.unexpired()

    def _may_start_empty(self) -> bool:
        """A server needs a file to include before the job's first start. One with entries stays."""
        return self._target.file.text() in (None, "", render(BlockList(), self._target.format))

    def _recall(self) -> Blocked | None:
        """What an earlier run has left in the file, unless it was changed since."""
        with contextlib.suppress(OSError):
            last = self._memory.load()
            if last and render(last.listed, self._target.format) == self._target.file.text():
                self._written = last.listed
                return last
        return None

    def _keep_file(self) -> None:
        if not (wanted := self._wanted) or wanted is self._done:
            return
        try:
            self._fit_in(wanted.listed)
        except FraudIpError as error:
            self._unwritable.set(f"{error}; it is tried again")
        else:
            self._unwritable.set(None)
            self._memory.save(wanted)
            self._done = wanted

    def _fit_in(self, listed: BlockList) -> None:
        """On a full disk, lifting a block does not wait for room for new ones."""
        try:
            self._write(listed)
        except NoRoomError:
            with contextlib.suppress(NoRoomError):
                if self._borrow_room(listed):
                    return self._write(listed)
            old = self._written or ((last := self._recall()) and last.listed)
            if old:
                self._write(old.without(old.entries() - listed.entries()))
            raise

    def _borrow_room(self, listed: BlockList) -> bool:
        """From the tables' reserve, if that is on the same disk."""
        file, tables = self._target.file.path, local_path(self._settings.output_path)
        with contextlib.suppress(OSError):
            if tables and Path(tables).stat().st_dev == file.parent.stat().st_dev:
                size = file.stat().st_size if file.exists() else 0
                growth = len(render(listed, self._target.format)) - size
                return growth > 0 and reserve.give_up(LocalStorage(tables), growth)
        return False

    def _write(self, blocked: BlockList) -> None:
        if blocked == self._written:
            return
        self._target.file.write(render(blocked, self._target.format), is_urgent=True)
        old, new = (self._written or BlockList()).entries(), blocked.entries()
        changes = [_named("added", new - old), _named("lifted", old - new)]
        log.info("%d entries%s", len(new), "".join(changes))
        self._written, self._reloader.is_due = blocked, True


def _named(verb: str, entries: set[str]) -> str:
    more = f" and {len(entries) - _MOST_NAMED:,} more" * (len(entries) > _MOST_NAMED)
    return f"; {verb} {', '.join(sorted(entries)[:_MOST_NAMED])}{more}" if entries else ""
