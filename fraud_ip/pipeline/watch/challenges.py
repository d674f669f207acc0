"""Challenges for everyone while an incident lasts. They are rows of `overrides`, like any other.

Each is for an hour and is renewed in time, so that none stays if the job dies.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from fraud_ip.incidents.incident import QUIET, Incident
from fraud_ip.pipeline.staging import BatchContext, Staged, stage_rows
from fraud_ip.tables.layout import OVERRIDES, Partition
from fraud_ip.tables.log.writer import Committer
from fraud_ip.tables.overrides import EVERYONE, Override, path_to_challenge, read_history

AUTHOR = "the rules"
_SECONDS, _RENEWAL = 3600, 2700


def renewed(
    writer: Committer, batch: BatchContext, incidents: Sequence[Incident]
) -> tuple[list[Incident], Staged]:
    """The incidents with their challenges as of now, and the rows that give or end those."""
    now, paths = batch.detector.now / 1e6, batch.detector.watching.challenges
    found, overrides = [], list[Override]()

    def add(incident: Incident, **own: Any) -> float:
        moment = now + len(overrides) / 1e3  # an override is known by its time
        given = Override(EVERYONE, "challenge", f"incident {incident.id}", AUTHOR, moment, None)
        overrides.append(replace(given, **own))
        return moment

    for each in incidents:
        given = tuple(each.challenges)
        if each.is_over or each.kind not in paths:
            for moment in given:
                if moment + _SECONDS > now and not _was_undone(writer, moment):
                    add(each, action="undo", undoes=moment, expires_at=moment + _SECONDS)
            given = ()
        elif now < (each.end + QUIET + 1) * 60 and (  # or else it is an old log's
            not given or (now > given[-1] + _RENEWAL and not _was_undone(writer, given[-1]))
        ):
            path = paths[each.kind] or path_to_challenge(each.path)
            given = (*given[-1:], add(each, expires_at=now + _SECONDS, path=path))
        found.append(replace(each, challenges=given))
    if not overrides:
        return found, {}
    rows = pa.concat_tables(each.row(now, batch.detector.batch_id) for each in overrides)
    return found, stage_rows(writer.storage, batch, Partition.at(OVERRIDES, now), rows)


def _was_undone(writer: Committer, moment: float) -> bool:
    return (
        round(moment * 1e6) in read_history(writer.storage)["undoes"].cast(pa.int64()).to_pylist()
    )
