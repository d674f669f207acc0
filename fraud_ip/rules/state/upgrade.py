"""Reads the state in any stored version.

In versions 1 and 2 the header gives each rule's name, its statuses, paths and methods, and
`forgotten`; version 2 adds its window and `idle_since`. Then come, for each rule, two Arrow IPC
streams: its requests and its offences. They become the rows of one run.
"""

import pyarrow as pa

from fraud_ip.base.hashing import hash_text
from fraud_ip.rules.engine.events import group_hashes
from fraud_ip.rules.engine.windows import Window
from fraud_ip.rules.filters import Filter, Number, Text, all_of
from fraud_ip.rules.state import pieces
from fraud_ip.rules.state.index import (
    FIRST_WITH_RUNS,
    RuleState,
    Run,
    WindowState,
    clocks_of,
    unwrap,
)
from fraud_ip.rules.state.retention import spans_of
from fraud_ip.rules.threshold import Threshold

_RUN = "upgraded"


def read_state(data: bytes) -> tuple[WindowState, bytes | None]:
    """The state and, for version 1 or 2, its rows as a file for the next step's shards.

    Their run has no file of its own, which makes that step write them anew.
    """
    version, header, rest = unwrap(data)
    if version >= FIRST_WITH_RUNS:
        return WindowState.from_header(header), None
    source, rules, batches = pa.BufferReader(rest), [], []
    for number, (name, filters, forgotten, *later) in enumerate(header["rules"]):
        numbers, idle_since = later or (None, None)
        window, owners = Window(*numbers) if numbers else None, (2 * number, 2 * number + 1)
        fingerprint = Threshold(name, 1, 1, filter=_filter(*filters)).fingerprint
        rules.append(
            RuleState(name, fingerprint, window, owners[:1], owners[1:], forgotten, idle_since)
        )
        batches += [_rows(name, owner, *pa.ipc.open_stream(source)) for owner in owners]
    rows = pieces.joined(batches)
    run = Run(_RUN, False, len(rows), spans_of(rows), ())
    state = WindowState(clocks_of(header), tuple(rules), (run,), 2 * len(rules))
    return state, pieces.encode(pieces.pack(_RUN, [rows])).to_pybytes()


def _filter(statuses: list[str], paths: list[str], methods: list[str]) -> Filter:
    filters = (
        Number("status", frozenset((int(status),) * 2 for status in statuses)),
        Text("path", frozenset(paths)),
        Text("method", frozenset(methods)),
    )
    given = (statuses, paths, methods)
    return all_of(each for each, values in zip(filters, given, strict=True) if values)


def _rows(name: str, owner: int, old: pa.RecordBatch) -> pa.RecordBatch:
    columns = {column: old[column] for column in ("client", "time", "arrived")}
    if "expires_at" in old.schema.names:
        columns |= {"time": old["expires_at"], "began": old["time"]}
    hashes = group_hashes(name, [hash_text(old["client"])])
    return pieces.rows_of(len(old), hash=hashes, owner=owner, **columns)
