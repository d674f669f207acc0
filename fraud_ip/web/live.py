"""The decisions as of now. Routes read `current`, which is replaced whole and never changed."""

import functools
import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass

from fraud_ip.base.ongoing_warning import OngoingWarning
from fraud_ip.enforce.decisions.decider import LISTED, Decider
from fraud_ip.enforce.export.blocked import Blocked
from fraud_ip.enforce.export.live import LiveSelection
from fraud_ip.enforce.export.selection import Criteria
from fraud_ip.errors import FraudIpError
from fraud_ip.geo.watch import GeoWatch
from fraud_ip.lists.feeds.loading import LoadedList
from fraud_ip.reports.explain import Knowledge
from fraud_ip.reports.stopped import MANUAL, Stopped
from fraud_ip.rules.in_force import Policy, SingleList, open_in_force
from fraud_ip.rules.language.parsing import Rules
from fraud_ip.settings import Settings

log = logging.getLogger(__name__)
_CRAWLERS = ("googlebot", "google-special-crawlers", "bingbot", "applebot")


@dataclass(frozen=True)
class Current:
    known: Knowledge
    #: With the clients to challenge.
    stopped: Blocked
    warnings: Sequence[str]
    #: Without tables, nobody knows who is blocked.
    has_tables: bool
    #: The tag lists of crawlers' own addresses.
    crawlers: Sequence[SingleList]

    @property
    def blocked(self) -> Blocked:
        return self.stopped.without_challenges

    @functools.cached_property
    def by_action(self) -> dict[str, Stopped]:
        known = self.known
        return {each: Stopped(each, self.stopped, known.decider, known.lists) for each in MANUAL}

    @property
    def decider(self) -> Decider:
        return self.known.decider

    def is_in_blocklist(self, client: str, basis: str | None, is_blocked: bool) -> bool:
        """Given the decision on it. Of a block list's clients, only flagged ones are."""
        return self.blocked.touches(client) if basis == LISTED else is_blocked


class LiveDecisions:
    """At the start, a fault raises. Later the last decisions stay, and run out at their ends."""

    current: Current
    rules: Rules
    loaded: Sequence[LoadedList]
    policy: Policy

    def __init__(self, settings: Settings, criteria: Criteria) -> None:
        self._in_force, self._geo = open_in_force(settings), GeoWatch(settings)
        self._selection = LiveSelection(settings, criteria)
        self._lock, self._fault = threading.Lock(), OngoingWarning()
        self._each_list: list[SingleList] = []
        self._lists_version: object = None
        self._poll()

    @property
    def fault(self) -> str | None:
        return self._fault.text

    def refresh(self) -> None:
        with self._lock:
            try:
                self._in_force.refresh()
                self._geo.refresh()
                self._poll()
                if self.fault:
                    log.info("the decisions are current again")
                self._fault.set(None)
            except (FraudIpError, OSError) as error:
                self._fault.set(f"{error}; until that is mended, what was last read decides")
                if self._selection.make_do(self._in_force.policy.lookup):
                    self._publish()

    def close(self) -> None:
        self._in_force.policy.lookup.close()

    def _poll(self) -> None:
        in_force, policy = self._in_force, self._in_force.policy
        self.rules, self.loaded = in_force.rules, in_force.watch.lists()
        self.policy = policy
        if self._selection.poll(policy.lookup):
            if self._lists_version != (version := (policy.lookup.version(), policy.tags)):
                self._each_list, self._lists_version = in_force.each_list(), version
            self._publish()

    def _publish(self) -> None:
        live = self._selection
        selected, overrides = live.selected, live.ledger.overrides
        known = Knowledge(selected.decider, self._each_list, overrides, self._geo.geo.locate)
        tags = (spec for spec in self.rules.lists if spec.action == "tag")
        names = {spec.name for spec in tags if (spec.feed or spec.name) in _CRAWLERS}
        crawlers = [one for one in self._each_list if one.name in names]
        has_tables = live.ledger.has_commits
        self.current = Current(known, live.blocked, selected.warnings, has_tables, crawlers)
