"""Reads who was blocked when from the tables, and keeps that current from commit to commit."""

import contextlib
import time
from collections.abc import Sequence
from datetime import datetime, timezone

from fraud_ip.infra.storage import Storage
from fraud_ip.pipeline.detect.blocks import MEMORY, OFFENCE_COLUMNS, Blocks
from fraud_ip.rules.threshold import WEEK, Threshold
from fraud_ip.tables import parquet
from fraud_ip.tables.layout import OFFENDERS, OVERRIDES
from fraud_ip.tables.log.commit import State
from fraud_ip.tables.log.feed import CommitFeed
from fraud_ip.tables.log.writer import Committer
from fraud_ip.tables.overrides import read_history, with_undone_at
from fraud_ip.tables.period import Period
from fraud_ip.tables.reader import added_by, read_whole

NO_BLOCKS = Blocks(with_undone_at(parquet.schema(OVERRIDES).empty_table()))


def read_blocks(storage: Storage, since: float, rules: Sequence[Threshold]) -> Blocks:
    """For the lines that arrived from `since` on. The rules say how long an offence can last."""
    longest = max(WEEK, *(max(r.expires, r.repeat.longest if r.repeat else 0) for r in rules))
    oldest = datetime.fromtimestamp(max(since - MEMORY / 1e6 - longest, 0), timezone.utc)
    offences = read_whole(storage, OFFENDERS, Period(oldest), OFFENCE_COLUMNS)
    return Blocks(with_undone_at(read_history(storage))).with_offences(offences, int(since * 1e6))


class PastBlocks:
    def __init__(self) -> None:
        #: The blocks as of a state, and the number of the commit that follows it.
        self._known: tuple[Blocks, State, int] | None = None

    def current(self, writer: Committer, rules: Sequence[Threshold]) -> Blocks:
        """The same value for as long as nobody is newly blocked."""
        if not rules:
            return NO_BLOCKS
        blocks = None
        with contextlib.suppress(FileNotFoundError):  # upkeep has replaced what a commit added
            blocks = self._known and _followed(writer, *self._known)
        blocks = blocks or read_blocks(writer.storage, time.time(), rules)
        self._known = blocks, writer.state, writer.next_number
        return blocks


def _followed(writer: Committer, blocks: Blocks, state: State, number: int) -> Blocks:
    storage = writer.storage
    if writer.state.rows.get(OVERRIDES) != state.rows.get(OVERRIDES):
        blocks = Blocks(with_undone_at(read_history(storage)), blocks)
    if writer.state.totals.offenders != state.totals.offenders:
        for commit in CommitFeed(storage).since(number, writer.next_number):
            if rows := added_by(storage, commit, OFFENDERS, OFFENCE_COLUMNS):
                blocks = blocks.with_offences(rows, time.time_ns() // 1000)
    return blocks
