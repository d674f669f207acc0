"""What an erasure does to each table's rows.

A row goes if it is the subject's, and so does a line that names them, as a forwarded header does.
Another's offence, override, incident or review stays, with the name masked.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Mask, as_mask, columns_of
from fraud_ip.tables import layout, parquet
from fraud_ip.tables.erasure import as_erased
from fraud_ip.tables.erasure.subject import Subject, among, masked, mentioning
from fraud_ip.tables.layout import ERASED, EVENTS, FRAUD, RAW, REQUESTS
from fraud_ip.tables.reader import exact_lines

#: Their rows are lines, which have the same position in each.
OF_LINES = (RAW, FRAUD, REQUESTS, EVENTS)
POSITION = ("source_id", "source_partition", "source_offset", "batch_id")
#: No visitor and no person writes these.
_OWN_WORDS = {"source", "source_id", "file_key", "list_name", "list_entry", "offender", "network"}
_OWN_WORDS |= {"country", "as_name", "rule", "action", "mark", "kind", "chart"}
_TYPED = {(layout.OVERRIDES, "reason"), (layout.REVIEWS, "note")}


def are_theirs(subject: Subject, table: str, rows: pa.Table) -> Mask:
    found = np.zeros(len(rows), np.bool_)
    if "client" in rows.column_names:
        found |= among(rows["client"], subject.offenders)
    for name in {"account", "user_name"}.intersection(rows.column_names):
        found |= subject.has_account(rows[name])
    for name in _texts(rows) if table in OF_LINES else ():
        found |= mentioning(rows[name], subject.anywhere)
    return found


def with_masks(subject: Subject, table: str, rows: pa.Table) -> tuple[pa.Table, Mask]:
    """The rows, and which have changed. One of a line is only an alert's copy here."""
    columns, has_changed = columns_of(rows), np.zeros(len(rows), np.bool_)
    for name in _texts(rows):
        mentions = subject.in_rules_texts if table == layout.OFFENDERS else subject.anywhere
        if (table, name) in _TYPED or name == "record":
            mentions = subject.as_words
        if (own := mentioning(rows[name], mentions)).any():
            columns[name], has_changed = masked(rows[name], mentions), has_changed | own
    return pa.table(columns), has_changed


def positions_of(rows: pa.Table) -> pa.StringArray:
    parts = (rows[name].cast(pa.string()).fill_null("") for name in POSITION)
    return pc.binary_join_element_wise(*parts, " ").combine_chunks()


def are_at(rows: pa.Table, positions: pa.StringArray) -> Mask:
    return as_mask(pc.is_in(positions_of(rows), positions))


def places_of(raw: pa.Table) -> pa.Table:
    """The rows of `erased` for some of `iprecords`."""
    changed = {
        "record": as_erased(exact_lines(raw).fill_null(b"").combine_chunks()),
        "received_at": pc.floor_temporal(raw["received_at"], unit="hour"),
    }
    return parquet.rows_of(ERASED, columns_of(raw) | changed)


def _texts(rows: pa.Table) -> list[str]:
    return [f.name for f in rows.schema if f.type == pa.string() and f.name not in _OWN_WORDS]
