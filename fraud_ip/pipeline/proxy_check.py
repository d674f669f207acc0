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
        self._parser, self._sample = parser, _Sample()
        self._due = time.monotonic()
        self.warning = OngoingWarning()

    def forget(self, erased: Picking) -> None:
        self._sample = _Sample()
        if erased([self.warning.text or ""]):
            self.warning.set(None)

    def look_at(self, storage: Storage, staged: Staged) -> None:
        if time.monotonic() < self._due:
            return
        files = [p for p, label in staged.items() if label.partition and label.partition[0] == RAW]
        (sample := self._sample).fill(storage, files)
        if sample.lines > 2 * sample.judged or sample.is_full:  # so a trickle is read few times
            found = sample.judge(self._parser)
            self.warning.set(None)
            self.warning.set(found)
            if found or sample.is_full:
                self._sample, self._due = _Sample(), time.monotonic() + _PAUSE_SECONDS


def stored_warning(parser: LogParser, storage: Storage) -> str | None:
    """Why the clients of the newest hours look like proxies, if they do."""
    rows, sample = CommitLog(storage).newest_state().rows.get(RAW, {}), _Sample()
    if days := sorted(day for day, count in rows.items() if count)[-_MOST_DAYS:]:
        period = Period(datetime.fromisoformat(f"{days[0]}T00:00+00:00"))
        sample.fill(storage, committed(storage, RAW, period).newest_first().paths)
    return sample.judge(parser) if sample.lines else None


class _Sample:
    def __init__(self) -> None:
        self._parts: list[pa.Table] = []
        #: Its lines, their size, and how many it had when it was last judged.
        self.lines = self._bytes = self.judged = 0

    @property
    def is_full(self) -> bool:
        return self.lines >= SAMPLE_LINES or self._bytes >= _MOST_BYTES

    def fill(self, storage: Storage, files: Sequence[str]) -> None:
        for part in TableRows(storage, RAW, files[:_MOST_FILES], _COLUMNS):
            if len(own := without_events(part)[:SAMPLE_LINES]):
                self._parts.append(own)
                self.lines, self._bytes = self.lines + len(own), self._bytes + own.nbytes
            if self.is_full:
                break

    def judge(self, parser: LogParser) -> str | None:
        rows, self.judged = pa.concat_tables(self._parts).combine_chunks(), self.lines
        contexts = parser.contexts_by_source(rows["source"].chunk(0))
        found = suspicions(parser, exact_lines(rows).combine_chunks(), contexts)
        return "; ".join(map(str, found)) or None
