"""Warns when the first lines of a run, and those of each later hour, seem to come from proxies."""

import time

import pyarrow as pa

from fraud_ip.base.standing_warning import StandingWarning
from fraud_ip.ingest.staging import Staged
from fraud_ip.logs.parser import LogParser
from fraud_ip.logs.proxy_signs import SAMPLE_LINES, suspicions
from fraud_ip.storage import Storage
from fraud_ip.warehouse import stored_rows
from fraud_ip.warehouse.layout import RAW

_PAUSE_SECONDS = 3600
_COLUMNS = ("record", "record_bytes", "source")
_MOST_FILES, _MOST_BYTES = 20, 4 * 2**20


class ProxyCheck:
    def __init__(self, parser: LogParser) -> None:
        self._parser = parser
        self._sample: list[pa.Table] = []
        self._judged = 0
        self._due = time.monotonic()
        self.warning = StandingWarning()

    def look_at(self, storage: Storage, staged: Staged) -> None:
        if time.monotonic() < self._due:
            return
        files = (p for p, label in staged.items() if label.partition and label.partition[0] == RAW)
        for part in stored_rows.read(storage, RAW, list(files)[:_MOST_FILES], _COLUMNS):
            self._sample.append(part[:SAMPLE_LINES])
            if self._is_full():
                break
        count = sum(map(len, self._sample))
        if count > 2 * self._judged or self._is_full():  # so a slow trickle is read few times
            rows, self._judged = pa.concat_tables(self._sample).combine_chunks(), count
            lines = stored_rows.messages(rows).combine_chunks()
            found = suspicions(self._parser, lines, rows["source"].chunk(0).dictionary_encode())
            self.warning.set(None)
            self.warning.set("; ".join(map(str, found)) or None)
            if found or self._is_full():
                self._sample, self._judged, self._due = [], 0, time.monotonic() + _PAUSE_SECONDS

    def _is_full(self) -> bool:
        sizes = ((len(part), part.nbytes) for part in self._sample)
        lines, size = map(sum, zip((0, 0), *sizes, strict=True))
        return lines >= SAMPLE_LINES or size >= _MOST_BYTES
