"""One list over time. A feed holds the last good version, and a warning while that is not the
newest: a version that cannot be fetched, cannot be read or has shrunk suddenly never replaces it.
"""

import contextlib
import logging
import math
import threading
import time
from abc import ABC, abstractmethod
from dataclasses import replace
from datetime import datetime, timezone

from fraud_ip.errors import FraudIpError, UnavailableError, UsageError
from fraud_ip.lists.entries import Entries
from fraud_ip.lists.feeds.files import Stamp, open_file
from fraud_ip.lists.feeds.last_good import LastGood, ListVersion
from fraud_ip.lists.feeds.pacing import LastRequest, PacedUrl
from fraud_ip.lists.readers.context import MeaningError
from fraud_ip.lists.readers.reading import Reading, read_entries, read_list
from fraud_ip.lists.spec import DEMO_LIST_NAME, PRIVATE, ListSpec, is_url
from fraud_ip.settings import Settings

log = logging.getLogger(__name__)

DEFAULT_URL_REFRESH = 12 * 3600.0
#: Seconds until the next look, after one that failed in an unforeseen way.
RETRY_DELAY = 300.0
#: A list with fewer entries is edited by hand, and may shrink freely.
SMALLEST_GUARDED = 20
#: Seconds that a changed file must rest if its last line has no end.
SETTLING_TIME = 2.0


class Feed(ABC):
    def __init__(self, spec: ListSpec, settings: Settings) -> None:
        self.spec = spec
        self.current: ListVersion | None = None
        #: Why the newest version is not in use, if it is not.
        self.fault: FraudIpError | None = None
        self._settings = settings
        self._announced: str | None = None
        self._due = -math.inf

    def poll(self) -> None:
        """Look for a new version if it is time to, without waiting for a download."""
        self.update()

    def update(self) -> None:
        """Look for a new version if it is time to, and wait for it."""
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + RETRY_DELAY
        try:
            self._look()
            self.fault = None
        except FraudIpError as error:
            is_news = str(error) != str(self.fault)
            self.fault = type(error)(str(error))  # without the traceback, which holds the data
            if is_news and self.current:
                log.warning("%s", self.warning)
        self._due = time.monotonic() + self._delay()
        if self.current and self.current.entries.version != self._announced:
            self._announce(self.current)

    @property
    def warning(self) -> str | None:
        if self.fault is None:
            return None
        return f"list {self.spec.name}: {self.fault}; keeping the last good version"

    @abstractmethod
    def _look(self) -> None:
        """Bring `current` up to date, or raise FraudIpError."""

    @abstractmethod
    def _delay(self) -> float:
        """Seconds from this look to the next."""

    def _recall(self) -> None:
        if self.current is None and self.spec.remembered:
            self.current = LastGood(self._settings).load(self.spec)

    def _read(self, data: bytes) -> Reading:
        spec = self.spec
        try:
            if spec.action != "tag":
                return read_list(data, spec.source, spec.selection, spec.action)
            with contextlib.suppress(MeaningError):  # a file that only allows makes a tag too
                return read_list(data, spec.source, spec.selection, "block")
            return read_list(data, spec.source, spec.selection, "allow")
        except MeaningError:
            if self.current and self.current.is_outdated:
                self.current = None  # it may hold the very entries that are in doubt
            raise

    def _adopt(self, new: ListVersion, unlisted: int) -> None:
        old, after = self.current, len(new.entries)
        # An outdated version has counted the entries that its file does not list.
        before = len(old.entries) - (unlisted if old.is_outdated else 0) if old else 0
        if before >= SMALLEST_GUARDED and before - after > before * self.spec.max_shrink:
            remedy = "set `max_shrink: 100%` on it" if self.spec.remembered else "restart"
            raise UsageError(
                f"{self.spec.source} shrank from {before:,} to {after:,} entries (if that is"
                f" meant, {remedy})"
            )
        self.current = new

    def _remember(self) -> None:
        if self.current and self.spec.remembered:
            LastGood(self._settings).save(self.spec, self.current)

    def _announce(self, version: ListVersion) -> None:
        spec, entries = self.spec, version.entries
        if self._announced:
            log.info("list %s now has %s entries", spec.name, f"{len(entries):,}")
        self._announced = entries.version
        if version.skipped:
            log.warning("%s", version.skipped)
        if spec.action == "block" and spec.name != DEMO_LIST_NAME and (found := _private(entries)):
            log.warning(
                "list %s covers private or loopback addresses (%s); to exempt your own machines,"
                " put `private: {builtin: private}` under `allow:` in the rules",
                spec.name,
                ", ".join(found),
            )


class _Written(Feed):
    def _look(self) -> None:
        entries = read_entries(self.spec.entries, f"list {self.spec.name}")
        self.current = ListVersion(entries, time.time(), time.time())

    def _delay(self) -> float:
        return math.inf


class _File(Feed):
    def __init__(self, spec: ListSpec, settings: Settings) -> None:
        super().__init__(spec, settings)
        self._file = open_file(spec.location or "", settings.spark)
        self._stamp: Stamp | None = None
        self._refusal: str | None = None

    def _look(self) -> None:
        self._recall()
        stamp = self._file.stamp()
        if stamp != self._stamp:
            data = self._file.read()
            if self.current and (self._file.stamp() != stamp or _may_be_torn(data, stamp)):
                return  # it is being written
            self._stamp, self._refusal = stamp, None
            try:
                self._take(data, stamp.modified)
            except UsageError as refusal:  # remembered, so that a bad file is read only once
                self._refusal = str(refusal)
        if self._refusal:
            raise UsageError(self._refusal)

    def _take(self, data: bytes, modified: float) -> None:
        known = self.current and not self.current.is_outdated and self.current.entries.version
        reading = self._read(data)
        new = ListVersion(reading.entries, modified, time.time(), skipped=reading.skipped)
        self._adopt(new, reading.unlisted)
        if reading.entries.version != known:
            self._remember()

    def _delay(self) -> float:
        return self.spec.refresh or self._file.default_refresh


class _Url(Feed):
    def __init__(self, spec: ListSpec, settings: Settings) -> None:
        super().__init__(spec, settings)
        self._refresh = spec.refresh or DEFAULT_URL_REFRESH
        self._thread: threading.Thread | None = None
        self._url = PacedUrl(spec, settings)
        #: When the newest body that has been read was fetched, and why it is not in use.
        self._judged = 0.0
        self._refusal: str | None = None
        self._next_at = 0.0

    def poll(self) -> None:
        if time.monotonic() >= self._due and not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self.update, name="list-download", daemon=True)
            self._thread.start()

    def _look(self) -> None:
        self._next_at = time.time() + RETRY_DELAY
        with self._url.turn():
            self._recall()
            if (data := self._new_body()) is not None:
                self._judge(data)
            fault = self._url.last.error() or (UsageError(self._refusal) if self._refusal else None)
            if self.current and not fault:
                self._url.succeeded()
        self._next_at = self._last_request().next_at(self._refresh)
        if fault or not self.current:
            raise self._with_outlook(fault or UnavailableError(f"{self.spec.source} gave no list"))

    def _new_body(self) -> bytes | None:
        """A download, or else a body that another list or process fetched, or refused."""
        last, old = self._url.last, self.current
        is_trusted = old is not None and not old.is_outdated
        is_unread = last.fetched > max(self._judged, old.checked if old and is_trusted else 0.0)
        kept = self._url.kept_body() if is_unread else None
        if self._is_due(has_body=kept is not None and self.spec.remembered):
            knows_newest = kept is not None or (self._refusal and self._judged == last.fetched)
            former = old.conditions if old and is_trusted else {}
            conditions = last.conditions if knows_newest else former
            if (data := self._url.ask(conditions)) is not None:
                return data
        return None if self._url.last.fault and not self.spec.remembered else kept

    def _is_due(self, has_body: bool) -> bool:
        last = self._last_request()
        if not (self.current or has_body or self._judged or last.failures):
            return True
        if last.was_unreached and self.fault is None:
            return True  # a start need not wait, as no server has been troubled
        return not last.ended <= time.time() < last.next_at(self._refresh)

    def _last_request(self) -> LastRequest:
        """A last good version may be all that is known of it."""
        last = self._url.last
        return last if last.ended or not self.current else replace(last, ended=self.current.checked)

    def _judge(self, data: bytes) -> None:
        last, old = self._url.last, self.current
        self._judged, self._refusal = last.fetched, None
        try:
            reading = self._read(data)
            entries = reading.entries
            updated = (
                old.updated if old and old.entries.version == entries.version else last.fetched
            )
            new = ListVersion(entries, updated, last.fetched, last.conditions, reading.skipped)
            self._adopt(new, reading.unlisted)
            self._remember()
        except UsageError as refusal:
            self._refusal = str(refusal)

    def _with_outlook(self, fault: FraudIpError) -> FraudIpError:
        if self._url.last.was_unreached:
            return fault
        when = datetime.fromtimestamp(self._next_at, timezone.utc)
        remedy = "" if self.current else f" (to ask sooner, delete {self._url.path})"
        return type(fault)(f"{fault}; not asking again before {when:%Y-%m-%d %H:%M:%S} UTC{remedy}")

    def _delay(self) -> float:
        return self._next_at - time.time()


def open_feed(spec: ListSpec, settings: Settings) -> Feed:
    """A list's feed. It has no version until its first `update` or `poll`."""
    if spec.location is None:
        return _Written(spec, settings)
    return (_Url if is_url(spec.location) else _File)(spec, settings)


def _may_be_torn(data: bytes, stamp: Stamp) -> bool:
    """Whether a writer may be in mid-line, where `/24` reads as `/2`. Small files come at once."""
    is_fresh = abs(time.time() - stamp.modified) < SETTLING_TIME
    return is_fresh and len(data) >= 1024 and not data.endswith(b"\n")


def _private(entries: Entries) -> list[str]:
    """A few of the entries that touch private space."""
    private = read_entries(PRIVATE, "private")
    pairs = ((entries.ipv4, private.ipv4), (entries.ipv6, private.ipv6))
    found = (ranges[ranges.overlapping(space)][:3].text().to_pylist() for ranges, space in pairs)
    return [text for texts in found for text in texts]
