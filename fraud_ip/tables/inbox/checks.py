"""Whether a change's values are those of a real sender.

A wrong one that got into a commit would stop every later writer, or every reader of the table.
"""

import json
import re
from ipaddress import ip_network
from typing import Any

import pyarrow as pa

from fraud_ip.addresses.clients import canonical
from fraud_ip.tables import layout
from fraud_ip.tables.erasure.subject import LONGEST_ACCOUNT, MOST_NAMES
from fraud_ip.tables.inbox.changes import Change, Erasure, RebuiltHours, ScannedLines
from fraud_ip.tables.layout import (
    OUTBOX,
    REQUESTS,
    SCAN_STATE,
    Partition,
)
from fraud_ip.tables.overrides import EVERYONE, WIDEST, Override
from fraud_ip.tables.reviews import Review

_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_297_199  # the years 1 to 9999
_SCANNED = {layout.RAW, layout.FRAUD, REQUESTS, layout.EVENTS, layout.OFFENDERS}
_NAME = r"[ -.0-~]{1,200}"  # not only ours, since a scan deletes any stray file among its windows
_WINDOWS = re.compile(f"{SCAN_STATE}/{_NAME}", re.ASCII)
_ALERTS = re.compile(rf"{OUTBOX}/\d{{1,19}}-[a-z]{{1,20}}/dt=[\d-]{{10}}/hr=\d\d/{_NAME}", re.ASCII)


def checked(kind: Any, fields: dict[str, Any]) -> Change:
    """The change of this class that has these fields. Raises ValueError."""
    from pydantic import TypeAdapter, ValidationError  # only now, as it is slow to load

    _expect(kind, "kind")
    try:
        change: Change = TypeAdapter(kind).validate_json(
            json.dumps(fields), strict=True, extra="forbid"
        )
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise ValueError(f"bad value for {place or 'a text'}") from None
    _check(change)
    return change


def _check(change: Change) -> None:
    if isinstance(change, Override):
        _check_override(change)
        return
    if isinstance(change, Review):
        _expect(0 <= change.event_time <= _LAST_SECOND, "event_time")
        return
    sources = [file.path for file in change.files]
    for file in change.files:
        _expect(file.rows >= 0 and _is_hour(file.partition), "files")
    tables = {file.partition.table for file in change.files}
    if isinstance(change, RebuiltHours):
        hours = [hour.partition for hour in change.hours]
        _expect(all(map(_is_hour, hours)) and len(set(hours)) == len(hours), "hours")
        _expect(tables | {hour.table for hour in hours} <= {REQUESTS}, "table")
    elif isinstance(change, Erasure):
        _check_erasure(change)
    else:
        _expect(tables <= _SCANNED, "table")
        _check_scan(change)
        sources += [move.source for move in change.moves]
    _expect(len(set(sources)) == len(sources), "files")


def _check_override(change: Override) -> None:
    for name, value in vars(change).items():
        _expect(not isinstance(value, int | float) or 0 <= value <= _LAST_SECOND, name)
    _expect(change.path is None or change.client == EVERYONE, "path")
    if change.client == EVERYONE:
        _expect(change.action in ("challenge", "undo"), "client")
    elif "/" in change.client:
        network = ip_network(change.client)
        is_narrow = network.prefixlen >= WIDEST["block"][network.version]
        is_plain = re.fullmatch(r"[\da-f.:]+/\d+", change.client)
        _expect(is_plain and (is_narrow or change.action != "block"), "client")
    else:
        _expect(canonical(pa.array([change.client]))[0].as_py() == change.client, "client")


def _check_scan(change: ScannedLines) -> None:
    targets = [move.target for move in change.moves if not _ALERTS.fullmatch(move.target)]
    windows = [] if change.windows is None else [change.windows]
    _expect(all(map(_WINDOWS.fullmatch, (*targets, *change.deletes, *windows))), "path")
    _expect(all(_FIRST_SECOND <= hour * 3600 <= _LAST_SECOND for hour in change.uncovered), "hours")


def _check_erasure(change: Erasure) -> None:
    _expect(len(set(change.replaced)) == len(change.replaced), "replaced")
    for path in change.replaced:
        hour = layout.partition_of(path)
        _expect(hour and _is_hour(hour) and path.rpartition("/")[0] == hour.home, "replaced")
    if subject := change.subject:
        names, clients = [*subject.clients, *subject.accounts], list(subject.clients)
        _expect(
            len(names) <= MOST_NAMES and all(0 < len(n) <= LONGEST_ACCOUNT for n in names),
            "subject",
        )
        _expect(not clients or canonical(pa.array(clients)).to_pylist() == clients, "subject")


def _is_hour(partition: Partition) -> bool:
    return partition.table in layout.TABLES and (
        Partition.at(partition.table, partition.end - 1) == partition
    )


def _expect(holds: object, name: str) -> None:
    if not holds:
        raise ValueError(f"bad value for {name}")
