"""A few lines of a user's log, and how they are read."""

import itertools
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.errors import UsageError
from fraud_ip.infra.storage import Storage
from fraud_ip.onboarding.clock import hours_off, hours_off_in_file
from fraud_ip.onboarding.layout import Suited, suited_format
from fraud_ip.parsing import headers
from fraud_ip.parsing.events import EVENTS
from fraud_ip.parsing.forgery import ADVICE
from fraud_ip.parsing.formats import AUTO
from fraud_ip.parsing.parser import (
    EVENTS_REMEDY,
    HEADER_LINE,
    LOG_REMEDY,
    MAX_LINE_BYTES,
    LogParser,
)
from fraud_ip.parsing.proxy_signs import SAMPLE_LINES, Suspicion, suspicions
from fraud_ip.settings import Settings
from fraud_ip.sources.files.content.runs import split_lines
from fraud_ip.sources.files.content.stream import open_log
from fraud_ip.sources.files.identity import HEAD_BYTES
from fraud_ip.tables import layout
from fraud_ip.tables.reader import TableRows, exact_lines, without_events
from fraud_ip.tables.snapshot import snapshot_of

_MOST_BYTES = 16 * 2**20
_NOBODYS_ZONE = "Etc/GMT+12"
#: The share of lines that may lack each field.
_NEEDED = {"client": 0.5, "event_time": 0.1, "path": 0.1, "status": 0.1}
_NEEDED_OF_EVENTS = {"client": 0.5, "event_time": 0.1, "outcome": 0.9}


@dataclass(frozen=True)
class Sample:
    lines: pa.BinaryArray
    contexts: pa.DictionaryArray
    #: The parser's rows, but for headers and empty lines.
    rows: pa.RecordBatch
    suspicions: list[Suspicion]
    #: The usual reason why rows are forgeable.
    doubt: str | None
    #: What `auto` should give way to.
    suited: Suited | None
    #: Whether `log.timezone` bears on its times, and how far ahead they are if it is live.
    is_local: bool
    hours_off: float = 0

    @property
    def is_of_events(self) -> bool:
        return EVENTS in self.contexts.dictionary.to_pylist()

    @property
    def blocks_nobody(self) -> bool:
        return self.doubt is not None and self._forgeable == len(self.rows["client"].drop_null())

    @property
    def forgery(self) -> str | None:
        """Which lines can block nobody, with the remedy."""
        lines = f"{self._forgeable:,} of {len(self.rows):,} lines"
        whose = "this log" if self.blocks_nobody else lines
        return self.doubt and (
            f"{whose} can block nobody, since a visitor could choose the client: "
            + ADVICE[self.doubt]
        )

    @property
    def skew(self) -> str | None:
        """How the times are off, with the remedy."""
        if not self.hours_off:
            return None
        way = "ahead of" if self.hours_off > 0 else "behind"
        remedy = "set log.timezone to the server's zone" if self.is_local else "mend its clock"
        return (
            f"the newest line is {abs(self.hours_off):g}h {way} the time at which it came; if the"
            f" server wrote it just then, {remedy}"
        )

    @property
    def _forgeable(self) -> int:
        return int(self.rows["is_forgeable"].true_count)

    @property
    def problem(self) -> str | None:
        """What is lacking in too many lines, with the remedy."""
        for name, share in (_NEEDED_OF_EVENTS if self.is_of_events else _NEEDED).items():
            if (count := self.rows[name].null_count) > share * len(self.rows):
                line = self.rows["record"].filter(self.rows[name].is_null())[0].as_py() or ""
                remedy = EVENTS_REMEDY if self.is_of_events else LOG_REMEDY
                return (
                    f"no {name.removeprefix('event_')} could be read in {count:,} of"
                    f" {len(self.rows):,} lines, such as {line[:200]!r}; {remedy}"
                )
        return None

    def read_again(self, settings: Settings) -> "Sample":
        return replace(_read(settings, self.lines, self.contexts), hours_off=self.hours_off)

    def has_agent(self, name: str) -> bool:
        return bool(
            pc.any(pc.match_substring(self.rows["user_agent"], name, ignore_case=True)).as_py()
        )


def first_lines(
    parser: LogParser, path: Path, count: int, most_bytes: int
) -> tuple[pa.BinaryArray, pa.DictionaryArray, bytes]:
    """The lines, their contexts, and their bytes."""
    with open_log(path) as file:
        found, size = [], 0
        for line in itertools.islice(iter(lambda: file.readline(MAX_LINE_BYTES), b""), count):
            found.append(line)
            if (size := size + len(line)) > most_bytes:
                break
    lines = split_lines(start := b"".join(found))
    return lines, headers.contexts_of(lines, parser.context_of(start[:HEAD_BYTES])), start


def sample_of_file(settings: Settings, path: Path) -> Sample:
    """Of its first lines."""
    lines, contexts, start = first_lines(LogParser.of(settings), path, SAMPLE_LINES, _MOST_BYTES)
    sample = _read(settings, lines, contexts)
    if not len(sample.rows):
        raise UsageError(f"{path} has no lines yet; name a log that has some")
    return replace(sample, hours_off=hours_off_in_file(LogParser.of(settings), path, start))


def sample_of_tables(settings: Settings, storage: Storage) -> Sample | None:
    """Of the lines of the newest hour, if there are any."""
    newest = snapshot_of(storage, lambda: layout.partitions(storage, layout.RAW)[-1:])
    paths = sorted(newest.paths(layout.RAW), key=lambda path: -layout.rows_in_all([path]))
    place = ("source_id", "source_partition", "source_offset")
    names = ("record", "record_bytes", "source", "received_at", "is_event", *place)
    for part in filter(len, map(without_events, TableRows(storage, layout.RAW, paths, names))):
        (rows,) = part[:SAMPLE_LINES].combine_chunks().to_batches()
        rows = rows.sort_by([(name, "ascending") for name in place])
        sample = _read(settings, exact_lines(rows), rows["source"].dictionary_encode())
        came = pc.max(rows["received_at"]).as_py().timestamp()
        off = hours_off(pc.max(sample.rows["event_time"]), came)
        return replace(sample, hours_off=off) if len(sample.rows) else None
    return None


def _read(settings: Settings, lines: pa.BinaryArray, contexts: pa.DictionaryArray) -> Sample:
    parser = LogParser.of(settings)
    rows = parser.read(lines, contexts)
    is_kept = pc.invert(pc.is_in(rows["error"], pa.array([HEADER_LINE, "empty message"])))
    found, doubt, suited = suspicions(parser, lines, contexts), None, None
    if rows["is_forgeable"].true_count:
        doubts = parser.fields(lines, contexts)["forgeable"].filter(rows["is_forgeable"])
        ((doubt, _),) = Counter(doubts.to_pylist()).most_common(1)
    if settings.log_format.lower() == AUTO and is_kept.true_count > rows["is_event"].true_count:
        proxies = [*settings.trusted_proxies, *(net for each in found for net in each.networks)]
        suited = suited_format(lines.filter(is_kept), rows.filter(is_kept), proxies)
    elsewhere = LogParser.of(replace(settings, log_timezone=_NOBODYS_ZONE)).read(lines, contexts)
    is_local = not elsewhere["event_time"].equals(rows["event_time"])
    return Sample(lines, contexts, rows.filter(is_kept), found, doubt, suited, is_local)
