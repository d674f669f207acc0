"""Tells people of new offenders, list hits and incidents, through Apprise.

Each URL has a thread of its own that follows the commit log, so intake and the other URLs never
wait for it. `_notified/<hash of the URL>.json` (format 1) has the last commit that was reported and
when each client was, so a restart repeats nothing. A crash while sending repeats one digest.
"""

import contextlib
import hashlib
import json
import logging
import threading
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timezone
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.ongoing_warning import OngoingWarning
from fraud_ip.enforce.decisions.decider import OFFENCE_COLUMNS, Decider
from fraud_ip.enforce.decisions.networks import decisions
from fraud_ip.enforce.notifications.digest import Finding, digest, notice
from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.infra.storage import Storage
from fraud_ip.lookup import Lookup
from fraud_ip.settings import Settings
from fraud_ip.tables import layout
from fraud_ip.tables.layout import FRAUD, INCIDENTS, OFFENDERS
from fraud_ip.tables.log.commit import Commit
from fraud_ip.tables.log.feed import CommitFeed
from fraud_ip.tables.log.writer import Picking, Writer
from fraud_ip.tables.overrides import read_overrides
from fraud_ip.tables.period import filed_times
from fraud_ip.tables.reader import TableRows, added_by

log = logging.getLogger(__name__)

T = TypeVar("T")

FORMAT = 1
_POLL_SECONDS, _PARTING_SECONDS = 1.0, 5.0
#: Of each kind in one digest, and those whose cooldown is remembered.
_MOST_FINDINGS, _MOST_CLIENTS = 5000, 100_000
#: Room for what Apprise puts around a title.
_TITLE_MARKUP = 16
_STRENGTHS = {"block": 2, "challenge": 1}
#: It marks a client that was reported as challenged, since its block would still be news.
_CHALLENGED = "challenged "
_INCIDENT = "incident "
_HIT_COLUMNS = ("client", "event_time", "received_at", "list_name", "list_entry")


def endpoints(settings: Settings) -> list[Any]:
    """An Apprise for each URL. One that it cannot use is a UsageError, which does not quote it."""
    if not settings.alerts_notify:
        return []
    import apprise

    logging.getLogger("apprise").setLevel(logging.CRITICAL + 1)  # it logs parts of URLs
    logging.getLogger("urllib3").setLevel(logging.CRITICAL + 1)
    # Its own threads would keep the process from ending while an endpoint hangs.
    found, inline = [], apprise.AppriseAsset(async_mode=False, service_timeout=0)
    for number, url in enumerate(settings.alerts_notify, 1):
        found.append(apprise.Apprise(asset=inline))
        if not found[-1].add([url]):
            raise UsageError(
                f"alerts.notify: Apprise cannot use {_name(number, url)}; check it against its"
                " list of services. A plain webhook is json://host/path, or jsons:// for HTTPS"
            )
    return found


def fits(service: Any, title: str, body: str) -> bool:
    """Whether a service takes a message whole. Apprise knows its limits, but sends what it gets.

    Services count in characters, UTF-16 or bytes, with the title or without, and after Apprise has
    escaped the text. This takes the largest of those counts.
    """
    from apprise.conversion import convert_between

    form, has_title = service.resolve_format("text"), service.title_maxlen > 0
    converted = convert_between("text", form, f"{title}\n{body}")
    size = max(len(text.encode()) for text in (converted, service.dialect_convert(converted, form)))
    lines = body.count("\n") + 1 + (bool(title) and not has_title)
    return (
        size + lines + _TITLE_MARKUP <= service.body_maxlen  # a line may end with CR LF
        and not 0 < service.title_maxlen < len(title)
        and not 0 < service.body_max_line_count < lines
    )


@contextlib.contextmanager
def notifying(settings: Settings, writer: Writer, lookup: Callable[[], Lookup]) -> Iterator[None]:
    """Notify inside the block. Its end waits a few seconds for a last digest."""
    ending = threading.Event()
    threads = [
        _Notifier(settings, writer.storage, lookup, number, endpoint, ending)
        for number, endpoint in enumerate(endpoints(settings), 1)
    ]
    for thread in threads:
        writer.on_erasure.append(thread.forget)
        thread.start()
    try:
        yield
    finally:
        ending.set()
        deadline = time.monotonic() + _PARTING_SECONDS
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))


def _name(number: int, url: str) -> str:
    return f"URL {number} ({url.partition(':')[0]})"


class _Notifier(threading.Thread):
    def __init__(
        self,
        settings: Settings,
        storage: Storage,
        lookup: Callable[[], Lookup],
        number: int,
        endpoint: Any,
        ending: threading.Event,
    ) -> None:
        url = settings.alerts_notify[number - 1]
        super().__init__(name=_name(number, url), daemon=True)
        self._settings, self._storage, self._lookup = settings, storage, lookup
        self._endpoint, self._ending, self._feed = endpoint, ending, CommitFeed(storage)
        self._path = f"{layout.NOTIFIED}/{hashlib.sha256(url.encode()).hexdigest()[:16]}.json"
        self._erased: list[Picking] = []
        self._storing = threading.Lock()
        self._read, self._told = self._restore()
        self._findings: dict[str, Finding] = {}
        #: Those that are still to be told, by their keys among the clients.
        self._incidents: dict[str, dict[str, Any]] = {}
        self._stored, self._retry = self._read, 0.0
        self._is_cut = False
        self._due = 0.0
        self._warning = OngoingWarning()

    def forget(self, erased: Picking) -> None:
        """From another thread. What is stored from now on is without them."""
        with self._storing:
            self._erased.append(erased)

    def run(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._ending.wait(_POLL_SECONDS)
            try:
                self._collect()
                self._drop_erased()
                if is_last or time.monotonic() >= self._retry:
                    self._tell_incidents()
                if is_last or time.monotonic() >= self._due:
                    self._send()
            except (OSError, FraudIpError) as error:
                self._warning.set(f"cannot notify {self.name}: {error}; it is tried again")

    def _collect(self) -> None:
        for commit in self._feed.kept_since(self._read + 1):
            with contextlib.suppress(FileNotFoundError):  # upkeep came first
                self._take_in(commit)
            self._read = commit.number

    def _drop_erased(self) -> None:
        with self._storing:
            self._told, self._findings = self._without(self._told), self._without(self._findings)
            self._erased.clear()

    def _without(self, by_client: dict[str, T]) -> dict[str, T]:
        gone = {key for erased in self._erased for key in erased(list(by_client))}
        return (
            {key: each for key, each in by_client.items() if key not in gone} if gone else by_client
        )

    def _take_in(self, commit: Commit) -> None:
        about, now = self._settings.alerts_about, time.time()
        if commit.time < now - self._settings.alerts_max_age:
            return
        offences = added_by(self._storage, commit, OFFENDERS, OFFENCE_COLUMNS)
        for kind in (each for each in ("block", "challenge", "watch") if each in about):
            own = offences.filter(pc.equal(offences["action"].fill_null("block"), kind))
            self._add(kind, own.select(["client", "event_time", "rule", "reason"]))
        if "list" in about and commit.counts.fraud:
            hits = added_by(self._storage, commit, FRAUD, _HIT_COLUMNS)
            hits = hits.set_column(1, "event_time", filed_times(hits))
            self._add("list", hits.drop_columns("received_at"))
        for row in added_by(self._storage, commit, INCIDENTS).to_pylist():
            is_fresh = row["detected_at"].timestamp() >= now - self._settings.alerts_max_age
            is_new = row["batch_id"] == commit.number and _INCIDENT + row["id"] not in self._told
            if "incident" in about and is_fresh and is_new:
                self._incidents[_INCIDENT + row["id"]] = row

    def _tell_incidents(self) -> None:
        """Each has a message of its own, which waits for no digest."""
        for key, row in list(self._incidents.items()):
            self._retry = time.monotonic() + self._settings.alerts_interval
            self._notify(*notice(row["kind"], row["host"], row["reason"], self._fits))
            self._told[key], self._retry = time.time(), 0
            del self._incidents[key]
            self._store(self._stored, self._told)

    def _notify(self, title: str, body: str) -> None:
        if not self._endpoint.notify(body, title, notify_type="warning", body_format="text"):
            raise FraudIpError("it did not take the message")
        self._warning.set(None)

    def _add(self, kind: str, rows: pa.Table) -> None:
        """Keep one row for each client that is neither old news nor in its cooldown."""
        now, settings = time.time(), self._settings
        seconds = pc.divide(rows["event_time"].cast(pa.int64()), 10**6)
        rows = rows.set_column(1, "time", seconds)
        rows = rows.filter(pc.greater_equal(seconds, int(now - settings.alerts_max_age)))
        if not len(rows):
            return
        self._told = {c: at for c, at in self._told.items() if now - at < settings.alerts_cooldown}
        strength = _STRENGTHS.get(kind, 0)
        held = [c for c, each in self._findings.items() if _STRENGTHS.get(each.kind, 0) >= strength]
        told = self._told if kind == "block" else (c.removeprefix(_CHALLENGED) for c in self._told)
        known = pa.array([*told, *held], pa.string())
        rows = rows.filter(pc.invert(pc.is_in(rows["client"], known)))
        clients = rows["client"].combine_chunks()
        firsts = pc.index_in(clients.unique(), clients)
        room = _MOST_FINDINGS - sum(each.kind == kind for each in self._findings.values())
        self._is_cut |= len(firsts) > room
        columns = rows.take(firsts[:room]).to_pydict().values()
        for client, moment, name, detail in zip(*columns, strict=True):
            self._findings[client] = Finding(client, kind, moment, name or "", detail or "")

    def _send(self) -> None:
        oldest = int(time.time() - self._settings.alerts_max_age)
        fresh = [each for each in self._findings.values() if each.time >= oldest]
        self._findings = {each.client: each for each in self._not_spared(fresh)}
        if not self._findings:
            return
        title, body = digest(list(self._findings.values()), self._is_cut, self._fits)
        self._due = time.monotonic() + self._settings.alerts_interval
        self._notify(title, body)
        keys = (_CHALLENGED * (each.kind == "challenge") + c for c, each in self._findings.items())
        told = self._told | dict.fromkeys(keys, time.time())
        self._told = dict(list(told.items())[-_MOST_CLIENTS:])
        self._findings, self._is_cut = {}, False
        self._stored = self._stored if self._incidents else self._read
        self._store(self._stored, self._told)

    def _fits(self, title: str, body: str) -> bool:
        return fits(self._endpoint[0], title, body)

    def _not_spared(self, findings: list[Finding]) -> list[Finding]:
        """Nobody is called blocked whom the decision spares."""
        if not findings:
            return []
        overrides, now = read_overrides(self._storage), datetime.now(timezone.utc)
        # A pardon with no end spares no new offence.
        timed = overrides.filter(overrides["expires_at"].is_valid())
        none = TableRows(self._storage, OFFENDERS, (), OFFENCE_COLUMNS).whole()
        kept = []
        for is_hit, own in ((True, overrides), (False, timed)):
            decider = Decider(self._settings.trusted_proxies, self._lookup(), own, none, now)
            asked = [each for each in findings if (each.kind == "list") == is_hit]
            found = decisions(decider, [each.client.partition("/")[0] for each in asked])
            kept += [each for each, on in zip(asked, found, strict=True) if not on.is_spared]
        return kept

    def _restore(self) -> tuple[int, dict[str, float]]:
        """A new URL hears only of what comes after its first start."""
        newest = self._feed.next_number() - 1
        if not self._storage.stat(self._path):
            self._store(newest, {})
        url = self._storage.url(self._path)
        try:
            document = json.loads(self._storage.read(self._path))
            if document["format"] > FORMAT:
                raise FraudIpError(f"{url} is from a later release; upgrade")
            return min(document["commit"], newest), dict(document["clients"])
        except (ValueError, KeyError, TypeError):
            raise FraudIpError(f"{url} is corrupt; delete it") from None

    def _store(self, commit: int, told: dict[str, float]) -> None:
        with self._storing:
            document = {"format": FORMAT, "commit": commit, "clients": self._without(told)}
            self._storage.write(self._path, json.dumps(document).encode())
