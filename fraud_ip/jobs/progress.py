"""How the job is doing, for its log, its lease (and so `fraud-ip status`) and its metrics."""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fraud_ip.lookup import ListInfo
from fraud_ip.settings import redact
from fraud_ip.tables.log.commit import Commit, Counts, State

log = logging.getLogger(__name__)
_RARE_COUNTS = ("offenders", "repeats", "unreadable_requests", "unreadable_times")
_SLACK_SECONDS = 5


class Progress:
    """Written by the job's thread. Other threads only read it.

    Its log has a line for each batch, or for all those of at least `log_every` seconds.
    """

    def __init__(self, log_every: float = 0) -> None:
        self._log_every, self._logged, self._unlogged = log_every, -math.inf, Counts()
        self.this_run = Counts()
        self.totals = Counts()
        self.started = time.time()
        self.gaps = 0
        #: By kind: all so far, and those that go on.
        self.incidents: tuple[Mapping[str, int], Mapping[str, int]] = {}, {}
        #: When this run last recorded a gap, or 0.
        self.last_gap = 0.0
        self.lag: int | None = None
        self.last_batch: dict[str, float] | None = None
        #: When the job last got through an interval, with or without records.
        self.last_success = time.time()
        self.lists: Sequence[ListInfo] = ()
        self.rules_warning: str | None = None
        self.proxy_warning: str | None = None
        self.export_warning: Callable[[], str | None] = lambda: None
        #: When records were last committed, by any run. With none, this run's start.
        self.last_intake = time.time()
        self.fault: str | None = None
        self.faults = 0
        #: When it last looked at its source, and the seconds that it waits between two looks.
        self._observed, self.interval = 0.0, 0.0
        self.on_batch: Callable[[float], None] = lambda seconds: None

    def committed(self, commit: Commit, lag: int, seconds: float) -> None:
        counts = commit.counts
        self.this_run += counts
        self.last_batch = {
            "id": commit.number,
            "time": commit.time,
            "records": counts.records,
            "seconds": round(seconds, 3),
        }
        self.on_batch(seconds)
        counts = self._unlogged = self._unlogged + counts
        if time.monotonic() - self._logged < self._log_every and not counts.offenders:
            return
        self._logged, self._unlogged = time.monotonic(), Counts()
        log.info(
            "batch %d: records=%d fraud=%d rejected=%d%s lag=%d duration=%.3fs",
            commit.number,
            counts.records,
            counts.fraud,
            counts.rejected,
            "".join(
                f" {Counts.called(name)}={n}"
                for name in _RARE_COUNTS
                if (n := getattr(counts, name))
            ),
            lag,
            seconds,
        )

    def observed(
        self, state: State, lag: int, lists: Sequence[ListInfo], rules_warning: str | None
    ) -> None:
        self._observed = time.time()
        self.totals, self.gaps, self.lag = state.totals, len(state.gaps), lag
        self.incidents = state.incidents, state.open_incidents
        self.lists, self.rules_warning = lists, rules_warning
        self.last_intake = state.last_intake or self.last_intake

    def succeeded(self) -> None:
        self.fault, self.last_success = None, time.time()

    def failed(self, error: Exception) -> None:
        self.fault = redact(str(error))
        self.faults += 1

    def status(self) -> dict[str, Any]:
        """The part of the lease that `fraud-ip status` reads."""
        lists = [
            {
                "name": info.name,
                "action": info.action,
                "entries": info.entries,
                "updated": info.updated.timestamp(),
                "warning": info.warning and redact(info.warning),
            }
            for info in self.lists
        ]
        usual = self.interval + 2 * (self.last_batch or {}).get("seconds", 0)
        is_stalled = self._observed and time.time() - self._observed > usual + _SLACK_SECONDS
        return {
            "lag": self.lag,
            "stalled_since": self._observed if is_stalled or self.fault else None,
            "last_batch": self.last_batch,
            "fault": self.fault,
            "lists": lists,
            "rules_warning": self.rules_warning and redact(self.rules_warning),
            "proxy_warning": self.proxy_warning,
            "export_warning": (warning := self.export_warning()) and redact(warning),
        }
