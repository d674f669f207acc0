"""The clients to block, kept current, for `export --watch` and for `serve`."""

import contextlib
import math
import time
from collections.abc import Callable

from fraud_ip.enforce.decisions.ledger import Ledger, NoTablesError
from fraud_ip.enforce.export.blocked import Blocked
from fraud_ip.enforce.export.selection import Criteria, Selected, Selector
from fraud_ip.errors import FraudIpError, UnavailableError
from fraud_ip.infra.storage import is_s3
from fraud_ip.lookup import Lookup
from fraud_ip.settings import Settings

POLL_SECONDS, RETRY_SECONDS = 0.2, 3
#: The tables are queried afresh this often, for moving periods and for retention.
_QUERY_SECONDS = 300


def poll_seconds(settings: Settings) -> float:
    """A bucket charges for each look."""
    return 1 if is_s3(settings.output_path) else POLL_SECONDS


class LiveSelection:
    """`poll` and `make_do` tell whether `selected` and `blocked` may have changed."""

    selected: Selected
    blocked: Blocked
    _selector: Selector

    def __init__(
        self,
        settings: Settings,
        criteria: Criteria,
        may_start_empty: Callable[[], bool] = lambda: True,
    ) -> None:
        self._settings, self._criteria, self._may_start_empty = settings, criteria, may_start_empty
        self.has_read = False
        self._queried = self._expiry = -math.inf
        self._version = ""

    @property
    def ledger(self) -> Ledger:
        return self._selector.ledger

    def poll(self, lookup: Lookup) -> bool:
        """After an error, call `make_do`."""
        if time.monotonic() - self._queried <= _QUERY_SECONDS:
            return self._follow(self._selector.fork(), lookup)
        if self._queried > -math.inf and self.ledger.is_billed:
            (selector := self._selector.fork()).renew()
        else:
            selector = Selector(self._settings, self._criteria)
        self._follow(selector, lookup, is_new=True)
        self._queried = time.monotonic()
        return True

    def make_do(self, lookup: Lookup) -> bool:
        """Go on with what can still be read, so that no block outlasts its end.

        That is the commit log and the inbox, or else the rows in memory. If the lookup has failed,
        entries only expire. The next poll queries the tables afresh.
        """
        self._queried = -math.inf
        if not self.has_read:
            return False
        with contextlib.suppress(FraudIpError, OSError):
            return self._follow(self._selector.fork(), lookup)
        with contextlib.suppress(FraudIpError, OSError):
            return self._select(self._selector, lookup, has_news=False)
        self.blocked = self.blocked.unexpired()
        return True

    def _follow(self, selector: Selector, lookup: Lookup, is_new: bool = False) -> bool:
        has_news = selector.ledger.refresh() or is_new
        has_news = has_news or selector.ledger.has_commits != self.ledger.has_commits
        if not selector.ledger.has_commits:
            if self.has_read and self.ledger.has_commits:
                raise UnavailableError(f"the tables in {self._settings.output_path} have gone")
            if not self._may_start_empty():
                raise NoTablesError(self._settings.output_path)
        return self._select(selector, lookup, has_news)

    def _select(self, selector: Selector, lookup: Lookup, has_news: bool) -> bool:
        version = lookup.version()
        if has_news := has_news or self._version != version or time.time() >= self._expiry:
            blocked = Blocked.of(selected := selector.select(lookup))
            if not self.has_read or blocked != self.blocked:  # else keep what was made of it
                self.blocked = blocked
            expiry = selected.decider.next_expiry()
            self._expiry = expiry.timestamp() if expiry else math.inf
            self.selected, self._version = selected, version
        self._selector, self.has_read = selector, True
        return has_news
