"""Compares a file with the stored lines on the executors, by a join."""

from collections.abc import Iterable, Sequence
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from fraud_ip.infra.jvm.gateway import transient_errors
from fraud_ip.parsing.parser import LogParser
from fraud_ip.sources.files.content import holes
from fraud_ip.sources.files.copies.first_lines import FirstLine
from fraud_ip.sources.files.copies.stored_lines import FIRST_LINES, Original, StoredLines
from fraud_ip.sources.files.lines import NO_HOUR
from fraud_ip.sources.files.remote.reading import PieceReader
from fraud_ip.sources.files.remote.surveyed import Surveyed
from fraud_ip.sources.files.remote.tasks import LINES_SCHEMA, lines_to_compare
from fraud_ip.tables.erasure import ERASED_LINE
from fraud_ip.tables.layout import RAW
from fraud_ip.tables.log.writer import Committer
from fraud_ip.tables.reader import TableRows

_STORED = "coalesce(record_bytes, cast(record AS binary), X'') AS stored"
# One character for each byte, so that text which is not UTF-8 is compared exactly too.
_LINE = "decode(line, 'ISO-8859-1')"
_WAS = rf"regexp_replace(decode(stored, 'ISO-8859-1'), r'^\x00+|\x00{{{holes.SHORTEST},}}', '')"
#: As in `local_lines.py`.
_VERDICT = f"""CASE
    WHEN stored IS NULL THEN if(should_be_stored, 'differs', 'unknown')
    WHEN line = stored OR {_LINE} = {_WAS} OR (is_cut AND startswith({_WAS}, {_LINE})) THEN 'same'
    WHEN erased = stored OR (is_cut AND startswith({_WAS}, '{ERASED_LINE}')) THEN 'same'
    WHEN {_WAS} <> '' AND startswith({_LINE}, {_WAS}) THEN 'unknown'
    ELSE 'differs'
END"""


class JoinedLines(StoredLines[Surveyed]):
    def __init__(self, writer: Committer, parser: LogParser, reader: PieceReader) -> None:
        super().__init__(writer, parser)
        self._reader, self._runner = reader, reader.runner

    def compare(self, original: Original, content: Surveyed) -> int | None:
        """No file is trimmed in place on HDFS, so there is no shift."""
        number = F.col("source_offset")
        task = partial(lines_to_compare, content.parts, self._parser, self._writer.clock())
        pieces = self._reader.splits([part.piece for part in content.parts], iter)
        expired = self._writer.state.expired.get(RAW, 0)
        with self._runner.keep(task, pieces, LINES_SCHEMA) as kept:
            lines = kept.on_spark(self._runner).rows
            lines = lines.where(number.between(original.lines[0], original.lines[-1]))
            stored = self._rows_of(original.ids, _distinct(lines, "hour") - {NO_HOUR})
            pairs = lines.join(stored.selectExpr("source_offset", _STORED), "source_offset", "left")
            is_due = (F.col("hour") + 1) * 3600 > expired
            for run in original.borrowed:
                is_due &= ~number.between(*run)
            pairs = pairs.withColumn("should_be_stored", is_due)
            verdicts: dict[str, int] = dict(pairs.groupBy(F.expr(_VERDICT)).count().collect())
        if "differs" in verdicts:
            return None
        if content.error:
            raise content.error
        return verdicts.get("unknown", 0)

    def _first_lines(self, paths: Iterable[str]) -> list[FirstLine]:
        if not (paths := list(paths)):
            return []
        with transient_errors("reading the first lines of scanned files"):
            rows = self._rows(paths).where(F.col("source_offset") <= FIRST_LINES)
            found = rows.selectExpr("source_id", "source_offset", _STORED).collect()
        return [FirstLine(key, number, holes.removed(bytes(text))) for key, number, text in found]

    def _rows_of(self, ids: Sequence[str], hours: set[int]) -> DataFrame:
        """A line without a time is filed under the time of its scan."""
        is_own, paths = F.col("source_id").isin(*ids), set(self._files_of(hours))
        scans = _distinct(self._rows(paths).where(is_own), "unix_seconds(received_at) div 3600")
        return self._rows({*paths, *self._files_of(scans), *self._newest_files()}).where(is_own)

    def _rows(self, paths: Iterable[str]) -> DataFrame:
        """Each under its file's id and its line's number."""
        rows = TableRows(self._writer.storage, RAW, list(paths)).frame(self._runner.spark)
        own = {"source_id": "file_key", "source_offset": "file_line"}
        return rows.withColumns({name: F.coalesce(first, name) for name, first in own.items()})


def _distinct(rows: DataFrame, expression: str) -> set[int]:
    return {value for (value,) in rows.selectExpr(expression).distinct().collect()}
