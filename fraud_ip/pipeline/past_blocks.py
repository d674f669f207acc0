"""Reads who was blocked when from the tables, and keeps that current from commit to commit."""

import contextlib
import time
from collections.abc import Sequence

import pyarrow as pa

from fraud_ip.base.retry import retrying
from fraud_ip.infra.storage import Storage
from fraud_ip.pipeline.detect.blocks import MEMORY, OFFENCE_COLUMNS, Blocks
from fraud_ip.rules.threshold import WEEK, Threshold
from fraud_ip.tables import layout, parquet, stored_rows
from fraud_ip.tables.layout import OFFENDERS, OVERRIDES
from fraud_ip.tables.log.commit import State
from fraud_ip.tables.log.commit_log import CommitLog
from fraud_ip.tables.log.writer import Committer
from fraud_ip.tables.overrides import read_history, with_undone_at

NO_BLOCKS = Blocks(with_undone_at(parquet.schema(OVERRIDES).empty_table()))


def read_blocks(storage: Storage, since: float, rules: Sequence[Threshold]) -> Blocks:
    """For the lines that arrived from `since` on. The rules say how long an offence can last."""
    longest = max(WEEK, *(max(r.expires, r.repeat.longest if r.repeat else 0) for r in rules))
    oldest = since - MEMORY / 1e6 - longest

    def read() -> pa.Table:
        state = CommitLog(storage).newest_state()
        hours = (hour for hour in layout.partitions(storage, OFFENDERS) if hour.end > oldest)
        paths = [path for hour in hours for path in stored_rows.files_of(storage, state, hour)]
        return stored_rows.table(storage, OFFENDERS, paths, OFFENCE_COLUMNS)

    offences = retrying(FileNotFoundError, tries=3)(read)  # compaction may replace a file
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
        for commit in map(CommitLog(storage).read, range(number, writer.next_number)):
            if rows := stored_rows.added_by(storage, commit, OFFENDERS, OFFENCE_COLUMNS):
                blocks = blocks.with_offences(rows, time.time_ns() // 1000)
    return blocks
