"""Whether lines seem to come from proxies: those that are being stored, or the newest stored."""

import time
from collections.abc import Sequence
from datetime import datetime

import pyarrow as pa

from fraud_ip.base.ongoing_warning import OngoingWarning
from fraud_ip.infra.storage import Storage
from fraud_ip.parsing.parser import LogParser
from fraud_ip.parsing.proxy_signs import SAMPLE_LINES, suspicions
from fraud_ip.pipeline.staging import Staged
from fraud_ip.tables.layout import RAW
from fraud_ip.tables.log.commit_log import CommitLog
from fraud_ip.tables.log.writer import Picking
from fraud_ip.tables.period import Period
from fraud_ip.tables.reader import TableRows, committed, exact_lines, without_events

_PAUSE_SECONDS = 3600
_COLUMNS = ("record", "record_bytes", "source", "is_event")
_MOST_DAYS, _MOST_FILES, _MOST_BYTES = 2, 20, 4 * 2**20


class ProxyCheck:
    """Warns of the first lines of a run, and of those of each later hour."""

    def __init__(self, parser: LogParser) -> None:
        self._parser = parser
        self._sample: list[pa.Table] = []
        self._judged = 0
        self._due = time.monotonic()
        self.warning = OngoingWarning()

    def forget(self, erased: Picking) -> None:
        self._sample, self._judged = [], 0
        if erased([self.warning.text or ""]):
            self.warning.set(None)

    def look_at(self, storage: Storage, staged: Staged) -> None:
        if time.monotonic() < self._due:
            return
        files = [p for p, label in staged.items() if label.partition and label.partition[0] == RAW]
        _fill(self._sample, storage, files)
        count, is_full = sum(map(len, self._sample)), _is_full(self._sample)
        if count > 2 * self._judged or is_full:  # so a slow trickle is read few times
            self._judged, found = count, _warning(self._parser, self._sample)
            self.warning.set(None)
            self.warning.set(found)
            if found or is_full:
                self._sample, self._judged, self._due = [], 0, time.monotonic() + _PAUSE_SECONDS


def stored_warning(parser: LogParser, storage: Storage) -> str | None:
    """Why the clients of the newest hours look like proxies, if they do."""
    rows = CommitLog(storage).newest_state().rows.get(RAW, {})
    sample: list[pa.Table] = []
    if days := sorted(day for day, count in rows.items() if count)[-_MOST_DAYS:]:
        period = Period(datetime.fromisoformat(f"{days[0]}T00:00+00:00"))
        _fill(sample, storage, committed(storage, RAW, period).newest_first().paths)
    return _warning(parser, sample) if sample else None


def _fill(sample: list[pa.Table], storage: Storage, files: Sequence[str]) -> None:
    for part in TableRows(storage, RAW, files[:_MOST_FILES], _COLUMNS):
        sample += filter(len, [without_events(part)[:SAMPLE_LINES]])
        if _is_full(sample):
            break


def _is_full(sample: Sequence[pa.Table]) -> bool:
    return sum(map(len, sample)) >= SAMPLE_LINES or sum(p.nbytes for p in sample) >= _MOST_BYTES


def _warning(parser: LogParser, sample: Sequence[pa.Table]) -> str | None:
    rows = pa.concat_tables(sample).combine_chunks()
    lines = exact_lines(rows).combine_chunks()
    found = suspicions(parser, lines, rows["source"].chunk(0).dictionary_encode())
    return "; ".join(map(str, found)) or None
