"""The clients to block, kept current."""

import math
import time

from fraud_ip.analysis.export.selection import Criteria, Selected, Selector
from fraud_ip.decisions.ledger import Ledger
from fraud_ip.lookup import Lookup
from fraud_ip.settings import Settings

POLL_SECONDS, RETRY_SECONDS = 0.2, 3
#: The tables are queried afresh this often, for moving periods and for retention.
_QUERY_SECONDS = 300


class LiveSelection:
    def __init__(self, settings: Settings, criteria: Criteria) -> None:
        self._settings, self._criteria = settings, criteria
        self._selector: Selector | None = None
        self._queried = self._expiry = 0.0
        self._version = ""
        self.ledger: Ledger

    def poll(self, lookup: Lookup) -> Selected | None:
        """None if nothing has happened since the last one. After an error, call `forget`."""
        has_news = self._version != lookup.version() or time.time() >= self._expiry
        if self._selector is None or time.monotonic() - self._queried > _QUERY_SECONDS:
            self._selector, has_news = Selector(self._settings, self._criteria), True
            self._queried, self.ledger = time.monotonic(), self._selector.ledger
        if not (self.ledger.refresh() or has_news):
            return None
        selected = self._selector.select(lookup)
        expiry = selected.decider.next_expiry()
        self._expiry, self._version = expiry.timestamp() if expiry else math.inf, lookup.version()
        return selected

    def forget(self) -> None:
        """The next poll queries the tables afresh."""
        self._selector = None
