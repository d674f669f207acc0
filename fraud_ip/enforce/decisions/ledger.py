"""What decisions rest on, kept current: the overrides, the unexpired offences, and the list hits.

They are queried once, and then follow the commit log. An override counts from the moment that it
is in the inbox, so a pardon works even while the job cannot commit.
"""

import contextlib
import time
from collections.abc import Callable
from datetime import datetime, timezone

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.enforce.decisions.decider import OFFENCE_COLUMNS, Decider
from fraud_ip.errors import UnavailableError
from fraud_ip.infra.storage import BUCKET_PAUSE_SECONDS, open_storage
from fraud_ip.lists.spec import DEMO_LIST_NAME
from fraud_ip.lookup import Lookup
from fraud_ip.query.engine import Engine, open_engine
from fraud_ip.settings import Settings
from fraud_ip.tables import hql, inbox, layout, parquet
from fraud_ip.tables.layout import FRAUD, OFFENDERS, OVERRIDES
from fraud_ip.tables.log.commit import Commit
from fraud_ip.tables.log.commit_log import CommitLog
from fraud_ip.tables.log.feed import CommitFeed
from fraud_ip.tables.overrides import Override, read_history, with_undone_at, without_undone
from fraud_ip.tables.period import ALL_TIME, Period, filed_times, timestamp
from fraud_ip.tables.reader import added_by

_UNCOMMITTED = 2**62  # as a batch_id, it comes after every commit
_HITS = pa.schema({"client": pa.string(), "hits": pa.int64(), "real_hits": pa.int64()})
_HIT_COLUMNS = ("client", "event_time", "received_at", "list_name", "batch_id")


class NoTablesError(UnavailableError):
    def __init__(self, output_path: str) -> None:
        super().__init__(
            f"{output_path} has no tables, so who is blocked is unknown; check output.path, or"
            " start the job or a scan first"
        )


class _ErasedError(Exception):
    """Rows have gone that decisions may rest on."""


def _lifts(commit: Commit) -> bool:
    return any(path.startswith((OFFENDERS, OVERRIDES, FRAUD)) for path in commit.deletes)


def require_tables(settings: Settings) -> None:
    """For one who must not take missing tables to mean that nobody is blocked."""
    if not CommitLog(open_storage(settings.output_path, settings.spark)).numbers():
        raise NoTablesError(settings.output_path)


class Ledger:
    """`hits_in` gives the period whose list hits are wanted, if any are."""

    _offences: pa.Table
    _period: Period

    def __init__(
        self,
        settings: Settings,
        engine: Engine | None = None,
        hits_in: Callable[[], Period] | None = None,
    ) -> None:
        self._settings, self._hits_in = settings, hits_in
        self._storage = open_storage(settings.output_path, settings.spark)
        self._feed, self.is_billed = CommitFeed(self._storage), self._storage.is_bucket
        self._waiting = self._read_inbox()  # first: it leaves the inbox after its commit
        self.engine = engine or open_engine(settings)
        self._load()

    @property
    def has_commits(self) -> bool:
        return self._next > 0

    @property
    def overrides(self) -> pa.Table:
        """The whole history, oldest first, with `undone_at`."""
        committed = set(self._overrides["event_time"].cast(pa.int64()).to_pylist())
        rows = [each.row(time.time(), _UNCOMMITTED) for each in self._waiting]
        rows = [row for row in rows if row["event_time"][0].value not in committed]
        return with_undone_at(pa.concat_tables([self._overrides, *rows]))

    def decider(self, lookup: Lookup, include_demo: bool = False) -> Decider:
        proxies, protect = self._settings.trusted_proxies, self._settings.protect
        overrides, now = without_undone(self.overrides), datetime.now(timezone.utc)
        return Decider(proxies, lookup, overrides, self._offences, now, include_demo, protect)

    def refresh(self) -> bool:
        """Take in what has happened since, and tell whether any of it matters.

        After an error, make a new ledger.
        """
        before = self._waiting
        if not self.is_billed or time.monotonic() - self._looked >= BUCKET_PAUSE_SECONDS:
            self._waiting = self._read_inbox()
        if (end := self._feed.next_number()) < self._next:
            raise UnavailableError(
                f"the commit log of {self._storage.url()} has gone, or gone back"
            )
        try:
            return self._follow(end) or self._waiting != before
        except (FileNotFoundError, _ErasedError):  # the first: this process was too far behind
            self.engine = open_engine(self._settings)
            self._load()
            return True

    def renew(self) -> None:
        """In place of a new ledger, which reads every hour. Hits are counted only if some left."""
        ends = self._offences["expires_at"]
        self._offences = self._offences.filter(pc.greater(ends, datetime.now(timezone.utc)))
        is_due = self._hits_in and (self._has_lost_hits or self._hits_in() != self._period)
        if is_due and self._feed.first_unpublished(self._feed.log.newest()) >= self._next:
            self._query_hits(self.has_commits)

    def _load(self) -> None:
        """Query the commits that the engine sees whole, and follow from there."""
        newest = self._feed.log.newest()
        self._next = self._loaded = self._feed.first_unpublished(newest)
        if newest and self.engine.has_catalog:
            self._next = newest.number
        self._overrides = read_history(self._storage)
        now = timestamp(datetime.now(timezone.utc))
        self._offences = self.engine.table(
            f"SELECT {', '.join(OFFENCE_COLUMNS)} FROM {self.engine.source(OFFENDERS)}"
            f" WHERE expires_at > {now} AND coalesce(action, '') <> 'watch'"
        ).cast(pa.schema(map(parquet.schema(OFFENDERS).field, OFFENCE_COLUMNS)))
        self._query_hits(bool(newest))
        if newest:
            self._check_tables(newest)
            try:
                self._follow(newest.number + 1)
            except FileNotFoundError as error:
                if self._feed.next_number() <= newest.number + 1:
                    raise UnavailableError(f"{error.filename} has gone; restore it") from None
                self._load()  # upkeep has replaced the file since
            except _ErasedError:
                self._load()

    def _query_hits(self, has_commits: bool) -> None:
        self._period = self._hits_in() if self._hits_in else ALL_TIME
        self.hits, self._has_lost_hits = _HITS.empty_table(), False
        if self._hits_in:
            is_real = f"coalesce(list_name, '') <> {hql.quote(DEMO_LIST_NAME)}"
            self.hits = self.engine.table(
                "SELECT client, count(*) AS hits,"
                f" count(CASE WHEN {is_real} THEN 1 END) AS real_hits"
                f" FROM {self.engine.source(FRAUD, self._period)}"
                f" WHERE {f'batch_id < {self._next}' if has_commits else 'true'} GROUP BY client",
                self._period,
            ).cast(_HITS)
        #: The query has counted the rows below one batch_id, in the commits up to about another.
        self._counted, self._queried = self._next, self._feed.next_number() - 1

    def _follow(self, end: int) -> bool:
        has_news = False
        for commit in self._feed.since(self._next, end):
            if commit.kind == "erasure" and commit.number >= self._loaded and _lifts(commit):
                if self._feed.is_unpublished(commit):
                    break
                raise _ErasedError
            if commit.kind == "expiry":
                self._has_lost_hits |= any(path.startswith(FRAUD) for path in commit.deletes)
            offences = added_by(self._storage, commit, OFFENDERS, OFFENCE_COLUMNS)
            overrides = added_by(self._storage, commit, OVERRIDES)
            has_news |= self._count_hits(commit) or bool(len(offences) or len(overrides))
            if len(offences):
                self._offences = pa.concat_tables([self._offences, offences])
            if len(overrides) and commit.number not in self._overrides["batch_id"].to_pylist():
                self._overrides = pa.concat_tables([self._overrides, overrides]).sort_by("batch_id")
            self._next = commit.number + 1
        return has_news

    def _count_hits(self, commit: Commit) -> bool:
        if not (self._hits_in and commit.counts.fraud):
            return False
        rows = added_by(self._storage, commit, FRAUD, _HIT_COLUMNS)
        if commit.number <= self._queried:  # a scan beside the job has older numbers in its rows
            rows = rows.filter(pc.greater_equal(rows["batch_id"], self._counted))
        rows = rows.filter(self._period.holds(filed_times(rows)))
        is_real = pc.not_equal(rows["list_name"], DEMO_LIST_NAME).fill_null(True)
        new = pa.table([rows["client"], pa.repeat(1, len(rows)), is_real], _HITS.names).cast(_HITS)
        sums = [(name, "sum") for name in _HITS.names[1:]]
        self.hits = pa.concat_tables([self.hits, new]).group_by("client").aggregate(sums)
        self.hits = self.hits.rename_columns(_HITS.names)
        return True

    def _check_tables(self, newest: Commit) -> None:
        """A table that has gone must not pass for an empty one, which would lift every block."""
        moves = newest.moves if newest.number >= self._next else ()
        adding = {hour.table for move in moves if (hour := layout.partition_of(move.target))}
        for table in (OFFENDERS, OVERRIDES, *[FRAUD] * bool(self._hits_in)):
            is_filled = newest.state.rows.get(table) and table not in adding
            is_lost = is_filled and not self._storage.list(table)
            if is_lost and self._feed.log.newest_state().rows.get(table):
                raise UnavailableError(f"{self._storage.url(table)} has gone; restore it")

    def _read_inbox(self) -> list[Override]:
        found, self._looked = [], time.monotonic()
        for change_id in inbox.waiting(self._storage):
            if change_id.startswith(inbox.OVERRIDE):
                with contextlib.suppress(FileNotFoundError, ValueError):  # the writer's business
                    found.append(inbox.read(self._storage, change_id))
        return [change for change in found if isinstance(change, Override)]
