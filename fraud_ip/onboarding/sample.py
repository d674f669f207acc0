"""A few lines of a user's log, and how they are read."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.errors import UsageError
from fraud_ip.logs import headers
from fraud_ip.logs.files.stream import open_log
from fraud_ip.logs.parser import HEADER_LINE, MAX_LINE_BYTES, LogParser
from fraud_ip.logs.proxy_signs import SAMPLE_LINES, Suspicion, suspicions
from fraud_ip.scan.content import split_lines
from fraud_ip.settings import Settings
from fraud_ip.storage import Storage
from fraud_ip.warehouse import layout, stored_rows
from fraud_ip.warehouse.snapshot import snapshot_of

_MOST_BYTES = 16 * 2**20
#: The share of lines that may lack each field.
_NEEDED = {"client": 0.5, "event_time": 0.1, "path": 0.1, "status": 0.1}


@dataclass(frozen=True)
class Sample:
    #: The parser's rows, but for headers and empty lines.
    rows: pa.RecordBatch
    suspicions: list[Suspicion]

    @property
    def problem(self) -> str | None:
        """What is lacking in too many lines, with the remedy."""
        for name, share in _NEEDED.items():
            if (count := self.rows[name].null_count) > share * len(self.rows):
                line = self.rows["record"].filter(self.rows[name].is_null())[0].as_py() or ""
                return (
                    f"no {name.removeprefix('event_')} could be read in {count:,} of"
                    f" {len(self.rows):,} lines, such as {line[:200]!r}; set log.format to the"
                    " server's own format string"
                )
        return None

    def has_agent(self, name: str) -> bool:
        return bool(
            pc.any(pc.match_substring(self.rows["user_agent"], name, ignore_case=True)).as_py()
        )


def sample_of_file(settings: Settings, path: Path) -> Sample:
    """Of its first lines."""
    with open_log(path) as file:
        found, size = [], 0
        for line in itertools.islice(
            iter(lambda: file.readline(MAX_LINE_BYTES), b""), SAMPLE_LINES
        ):
            found.append(line)
            if (size := size + len(line)) > _MOST_BYTES:
                break
    lines = split_lines(b"".join(found))
    places, texts = headers.find_headers(lines)
    sample = _read(settings, lines, headers.in_force(np.arange(len(lines)), places, ["", *texts]))
    if not len(sample.rows):
        raise UsageError(f"{path} has no lines yet; name a log that has some")
    return sample


def sample_of_tables(settings: Settings, storage: Storage) -> Sample | None:
    """Of the lines of the newest hour, if there are any."""
    newest = snapshot_of(storage, lambda: layout.partitions(storage, layout.RAW)[-1:])
    paths = sorted(newest.paths(layout.RAW), key=lambda path: -layout.rows_in_all([path]))
    names = ("record", "record_bytes", "source")
    for part in stored_rows.read(storage, layout.RAW, paths, names):
        (rows,) = part[:SAMPLE_LINES].combine_chunks().to_batches()
        sample = _read(settings, stored_rows.messages(rows), rows["source"].dictionary_encode())
        return sample if len(sample.rows) else None
    return None


def _read(settings: Settings, lines: pa.BinaryArray, contexts: pa.DictionaryArray) -> Sample:
    parser = LogParser.of(settings)
    rows = parser.read(lines, contexts)
    is_blank = pc.is_in(rows["error"], pa.array([HEADER_LINE, "empty message"]))
    return Sample(rows.filter(pc.invert(is_blank)), suspicions(parser, lines, contexts))
