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
        """None if nothing has happened since the last one. After an error it starts afresh."""
        selector, self._selector = self._selector, None
        has_news = self._version != lookup.version() or time.time() >= self._expiry
        if selector is None or time.monotonic() - self._queried > _QUERY_SECONDS:
            selector, has_news = Selector(self._settings, self._criteria), True
            self._queried, self.ledger = time.monotonic(), selector.ledger
        selected = selector.select(lookup) if selector.ledger.refresh() or has_news else None
        if selected:
            expiry = selected.decider.next_expiry()
            self._expiry = expiry.timestamp() if expiry else math.inf
        self._selector, self._version = selector, lookup.version()
        return selected
