"""Incidents as rows. An hour of the table has one file, which a change replaces."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.incidents.history import History
from fraud_ip.incidents.incident import Incident
from fraud_ip.incidents.samples import MINUTE
from fraud_ip.pipeline.staging import BatchContext, Label, stage_rows
from fraud_ip.tables import parquet
from fraud_ip.tables.layout import INCIDENTS, Partition
from fraud_ip.tables.log.writer import Committer
from fraud_ip.tables.reader import TableRows, files_of


class Changes(NamedTuple):
    staged: dict[str, Label]
    deletes: list[str]
    #: The rows that those files had, as negative numbers.
    gone: list[tuple[Partition, int]]


def replaced(
    writer: Committer,
    batch: BatchContext,
    history: History,
    before: Sequence[Incident],
    after: Sequence[Incident],
) -> Changes:
    """`after` starts with those of `before`, as they are now."""
    former = {each.id: replace(each, challenges=()) for each in before}
    changed = [each for each in after if former.get(each.id) != replace(each, challenges=())]
    changes, storage = Changes({}, [], []), writer.storage
    for hour in sorted({each.hour for each in changed}):
        partition = Partition.at(INCIDENTS, hour * 3600)
        own = [_row(each, history.chart(each, after)) for each in changed if each.hour == hour]
        new = pa.Table.from_pylist(own, parquet.schema(INCIDENTS))
        stored = TableRows(
            storage, INCIDENTS, paths := files_of(storage, writer.state, partition)
        ).whole()
        others = stored.filter(pc.invert(pc.is_in(stored["id"], new["id"].combine_chunks())))
        changes.staged.update(
            stage_rows(storage, batch, partition, pa.concat_tables([others, new]))
        )
        opened = new.filter(pc.equal(new["batch_id"], batch.detector.batch_id))
        if batch.alerting and len(opened):
            changes.staged.update(stage_rows(storage, batch, partition, opened, "alerts"))
        changes.deletes.extend(paths)
        changes.gone.append((partition, -len(stored)))
    return changes


def _row(incident: Incident, chart: str) -> dict[str, object]:
    return {
        "kind": incident.kind,
        "host": incident.host or None,
        "started_at": incident.start * MINUTE,
        "detected_at": incident.detected * MINUTE,
        "ended_at": incident.end * MINUTE if incident.is_over else None,
        "reason": incident.reason,
        "path": incident.path,
        "chart": chart,
        "id": incident.id,
        "batch_id": incident.batch_id,
    }
