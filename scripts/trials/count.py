"""Compares what was sent with the tables' directories, using none of the product's own readers."""

import json
import time
import urllib.request
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
from kafka import KafkaConsumer, TopicPartition
from servers import minio

from fraud_ip.errors import FraudIpError
from trials import reference
from trials.journal import Journal, override_of
from trials.reference import Offence, Request

TABLES = ("iprecords", "fraudips", "requests", "offenders", "overrides")
#: A topic or a file's name, a partition, and an offset or a line's number.
Origin = tuple[str, int, int]
Row = dict[str, Any]


def messages(bootstrap: str, topic: str) -> list[Any]:
    """Every committed message in a topic."""
    consumer = KafkaConsumer(
        bootstrap_servers=bootstrap, isolation_level="read_committed", fetch_max_wait_ms=50
    )
    try:
        partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
        consumer.assign(partitions)
        consumer.seek_to_beginning()
        ends, found = consumer.end_offsets(partitions), []
        deadline = time.monotonic() + 120
        while any(consumer.position(key) < end for key, end in ends.items()):
            if time.monotonic() > deadline:
                raise FraudIpError(f"could not read {topic} to its end")
            for batch in consumer.poll(100, max_records=100_000).values():
                found += batch
        return found
    finally:
        consumer.close()


def download(web_url: str, path: str, target: Path) -> None:
    """Copy a folder out of HDFS, through WebHDFS."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(item: str, operation: str) -> bytes:
        with opener.open(f"{web_url}/webhdfs/v1{item}?op={operation}", timeout=60) as answer:
            return bytes(answer.read())

    target.mkdir(parents=True)
    for entry in json.loads(ask(path, "LISTSTATUS"))["FileStatuses"]["FileStatus"]:
        name = entry["pathSuffix"]
        if entry["type"] == "DIRECTORY":
            download(web_url, f"{path}/{name}", target / name)
        else:
            (target / name).write_bytes(ask(f"{path}/{name}", "OPEN"))


def download_bucket(endpoint: str, target: Path) -> None:
    """Copy the folder of this name out of MinIO, with Arrow's client."""
    keys = {"access_key": minio.USER, "secret_key": minio.PASSWORD, "region": minio.REGION}
    store = pyarrow.fs.S3FileSystem(endpoint_override=endpoint, **keys)
    for table in TABLES:
        (target / table).mkdir(parents=True)
        source = f"{minio.BUCKET}/{target.name}/{table}"
        pyarrow.fs.copy_files(source, str(target / table), source_filesystem=store)


def compare(sent: list[Any], journal: Journal, alerts: list[Any], output: Path) -> str:
    """A summary if the tables and alerts are exactly what was sent calls for, else an error."""
    lines: dict[Origin, bytes] = {(m.topic, m.partition, m.offset): m.value for m in sent}
    for log in journal.logs():
        numbered = enumerate(log.read_bytes().splitlines(), 1)
        lines |= {(log.name, 0, number): line for number, line in numbered}
    requests = {at: request for at, line in lines.items() if (request := reference.read(line))}
    fraud = [(at, lines[at]) for at, request in requests.items() if request.is_fraud]
    offences = list(reference.offences(requests.values()))
    overrides = [_cells(row, ("client", "action", "reason")) for row in rows(output / "overrides")]
    in_doubt = journal.overrides("begun") - (accepted := journal.overrides("accepted"))
    owed = [*map(override_of, accepted), *{*map(override_of, in_doubt)}.intersection(overrides)]
    distinct = {alert["id"]: alert for alert in (json.loads(a.value) for a in alerts)}.values()
    checks: dict[str, tuple[Iterable[Any], Iterable[Any]]] = {
        "iprecords": (lines.items(), map(_record, rows(output / "iprecords"))),
        "fraudips": (fraud, map(_record, rows(output / "fraudips"))),
        "requests": (
            requests.items(),
            ((_origin(row), _cells(row, Request._fields)) for row in rows(output / "requests")),
        ),
        "offenders": (
            offences,
            (_cells(row, Offence._fields) for row in rows(output / "offenders")),
        ),
        "overrides": (owed, overrides),
        "fraud alerts": (fraud, (_record(a) for a in distinct if a["type"] == "fraud")),
        "offender alerts": (
            (offence[:3] for offence in offences),
            (_cells(a, Offence._fields[:3]) for a in distinct if a["type"] == "offender"),
        ),
    }
    wrong = [f"{name}: {found}" for name, both in checks.items() if (found := flaw(*both))]
    if wrong:
        raise FraudIpError("\n".join(["the count is wrong", *wrong]))
    return (
        f"{len(lines)} records, {len(lines) - len(sent)} of them from {len(journal.logs())} scans,"
        f" {len(requests)} requests, {len(fraud)} fraud, {len(offences)} offenders and"
        f" {len(overrides)} overrides, each exactly once; {len(distinct)} alerts, and"
        f" {len(alerts) - len(distinct)} repeats"
    )


def flaw(wanted: Iterable[Any], found: Iterable[Any]) -> str | None:
    want, have = Counter(wanted), Counter(found)
    if missing_or_extra := (missing := want - have) + (extra := have - want):
        example = next(iter(missing_or_extra))
        return f"{missing.total()} missing and {extra.total()} too many, such as {example}"
    return None if want else "nothing was sent that calls for any"


def rows(table: Path) -> Iterator[Row]:
    for path in table.glob("dt=*/hr=*/[!._]*"):
        file = pq.ParquetFile(pa.BufferReader(path.read_bytes()), coerce_int96_timestamp_unit="us")
        yield from file.read().to_pylist()


def _cells(row: Row, columns: Sequence[str]) -> tuple[Any, ...]:
    return tuple(row[column] for column in columns)


def _origin(row: Row) -> Origin:
    return row["source"].rpartition("/")[2], row["source_partition"], row["source_offset"]


def _record(row: Row) -> tuple[Origin, bytes | None]:
    text = row["record"]
    return _origin(row), row.get("record_bytes") or (None if text is None else text.encode())
