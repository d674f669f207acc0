"""The accounts that are at risk or under attack, kept in memory for `/v1/check`."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from ipaddress import ip_network
from typing import NamedTuple

from fraud_ip.base.ongoing_warning import OngoingWarning
from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import open_storage
from fraud_ip.query import accounts
from fraud_ip.query.engine import Engine
from fraud_ip.reports.explain.account import attack_in_words, risk_in_words
from fraud_ip.settings import Settings
from fraud_ip.tables.layout import ERASURES, EVENTS, INCIDENTS, OFFENDERS, REVIEWS
from fraud_ip.tables.log.feed import CommitFeed

#: It rests for so many times as long as its queries took, and at least so many seconds.
_REST, _LEAST_SECONDS = 5, 1


class Doubt(NamedTuple):
    reason: str
    #: In seconds since the epoch.
    until: float


class Doubted(NamedTuple):
    doubts: list[Doubt]
    #: Where its owner has been.
    networks: Collection[str]


class DoubtedAccounts:
    def __init__(
        self,
        settings: Settings,
        engine: Callable[[], AbstractContextManager[Engine]],
        rules: Callable[[], Collection[str]],
    ) -> None:
        self._feed = CommitFeed(open_storage(settings.output_path, settings.spark))
        self._engine, self._rules = engine, rules
        self._known: dict[str, Doubted] = {}
        self._next, self._seen, self._lock = -1, object(), threading.Lock()
        self._fault, self.has_read = OngoingWarning(), threading.Event()

    def on(self, account: str, client: str) -> tuple[list[str], bool]:
        """What speaks against an account, and whether a canonical client is a stranger to it."""
        doubts, networks = self._known.get(account.strip().lower(), Doubted([], ()))
        reasons = [each.reason for each in doubts if each.until > time.time()]
        return reasons, bool(reasons) and _network(client) not in networks

    def follow(self, stop: threading.Event) -> None:
        rest = 0.0
        while not stop.wait(rest):
            started = time.monotonic()
            self.refresh()
            self.has_read.set()
            rest = max(_REST * (time.monotonic() - started), _LEAST_SECONDS)

    def refresh(self) -> None:
        with self._lock:
            try:
                if self._feed.next_number() != self._next:
                    self._read()
                self._fault.set(None)
            except (FraudIpError, OSError) as error:
                self._fault.set(f"cannot read the accounts, so what was last read answers: {error}")

    def _read(self) -> None:
        newest = self._feed.log.newest()
        if not newest:
            return
        following = self._feed.first_unpublished(newest)
        rows = {
            table: dict(newest.state.rows.get(table, {}))
            for table in (EVENTS, OFFENDERS, INCIDENTS, REVIEWS, ERASURES)
        }
        if (seen := (rows, newest.state.open_incidents, following > newest.number)) != self._seen:
            is_needed = rows[EVENTS] and (rows[OFFENDERS] or rows[INCIDENTS])
            self._known, self._seen = self._queried() if is_needed else {}, seen
        self._next = following

    def _queried(self) -> dict[str, Doubted]:
        doubts = defaultdict(list)
        with self._engine() as engine:
            for row in (risks := accounts.at_risk(engine)):
                reason = f"the account may be taken: {risk_in_words(row)}"
                doubts[row["account"].lower()].append(Doubt(reason, float("inf")))
            for row in accounts.under_attack(engine, self._rules()):
                reason = f"the account is under attack: {attack_in_words(row)}"
                doubts[row["account"]].append(Doubt(reason, row["until"].timestamp()))
            networks = accounts.own_networks(engine, doubts, risks)
        return {name: Doubted(own, networks.get(name, ())) for name, own in doubts.items()}


def _network(client: str) -> str:
    try:
        return str(ip_network((client, 48 if ":" in client else 24), strict=False))
    except ValueError:  # a host name
        return client
