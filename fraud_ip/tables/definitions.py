"""Each table's columns. hive/tables.hql is the same in Hive's SQL, and a test keeps it so.

A table may gain a column at the end of its columns. Older files read it as null, and the next
start adds it to the metastore. No column is ever removed, renamed or given another type.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from fraud_ip.tables.hql import quote
from fraud_ip.tables.layout import (
    ERASED,
    ERASURES,
    EVENTS,
    FRAUD,
    INCIDENTS,
    OFFENDERS,
    OVERRIDES,
    RAW,
    REQUESTS,
    REVIEWS,
)

FORMAT = 1
SqlType = Literal["STRING", "BINARY", "BOOLEAN", "INT", "BIGINT", "TIMESTAMP"]


class Column(NamedTuple):
    name: str
    type: SqlType
    comment: str


@dataclass(frozen=True)
class Table:
    name: str
    comment: str
    #: Those in its files, and those in its folders' names.
    columns: tuple[Column, ...]
    partitioned_by: tuple[Column, ...]

    def sql_schema(self) -> str:
        """The columns of its files, as Spark's readers take them."""
        return ", ".join(f"`{column.name}` {column.type}" for column in self.columns)

    def create(self, database: str, location: str, *, in_hive: bool = True) -> str:
        """Its CREATE statement. The one in Spark's own syntax needs no Hive."""
        return (
            f"CREATE EXTERNAL TABLE IF NOT EXISTS `{database}`.`{self.name}`"
            f" {definitions(self.columns)}\n"
            + ("" if in_hive else "USING PARQUET\n")
            + f"COMMENT {quote(self.comment)}\nPARTITIONED BY {definitions(self.partitioned_by)}\n"
            + ("STORED AS PARQUET\n" if in_hive else "")
            + f"LOCATION {quote(location)}\nTBLPROPERTIES ('fraud_ip.format' = '{FORMAT}')"
        )


def definitions(columns: Iterable[Column]) -> str:
    """A list of columns in SQL, with its parentheses."""
    lines = (f"  `{name}` {kind} COMMENT {quote(comment)}" for name, kind, comment in columns)
    return "(\n" + ",\n".join(lines) + "\n)"


_RAW = Table(
    RAW,
    "Every message, once",
    (
        Column(
            "record", "STRING", "The message as received, with U+FFFD for bytes that are not UTF-8"
        ),
        Column("record_bytes", "BINARY", "The exact bytes, only where they were not UTF-8"),
        Column("client", "STRING", "Dotted IPv4, RFC 5952 IPv6 or a lower-case host name"),
        Column("event_time", "TIMESTAMP", "The time in the line, in UTC, or null if unreadable"),
        Column("is_fraud", "BOOLEAN", "Whether a list blocked the client when the record arrived"),
        Column("error", "STRING", "Why the client could not be read, otherwise null"),
        Column("received_at", "TIMESTAMP", "The Kafka timestamp or the time of the scan, in UTC"),
        Column("source", "STRING", "The topic or file name"),
        Column(
            "source_id",
            "STRING",
            "The Kafka topic id, or a fingerprint of the first lines of a file",
        ),
        Column("source_partition", "INT", "The Kafka partition, 0 for a file"),
        Column("source_offset", "BIGINT", "The Kafka offset, or the line number from 1"),
        Column("batch_id", "BIGINT", "The number of the commit that added the row"),
        Column(
            "file_key", "STRING", "For a line from the producer, a digest of how its file starts"
        ),
        Column("file_line", "BIGINT", "For a line from the producer, its number in that file"),
        Column("is_event", "BOOLEAN", "Whether it is an event, of which record has the known keys"),
    ),
    (
        Column(
            "dt", "STRING", "UTC day of event_time, or of received_at if that is null or far ahead"
        ),
        Column("hr", "STRING", "UTC hour of the same time, 00 to 23"),
    ),
)
_FRAUD = Table(
    FRAUD,
    "The flagged rows of iprecords, with their request fields",
    (
        Column("record", "STRING", "The message, as in iprecords"),
        Column("client", "STRING", "The blocked client"),
        Column("event_time", "TIMESTAMP", "The time in the line, in UTC, or null if unreadable"),
        Column("list_name", "STRING", "The list that blocked the client"),
        Column("list_entry", "STRING", "The most specific entry that covers the client"),
        Column("method", "STRING", "The HTTP method"),
        Column("path", "STRING", "The request target, with its query string"),
        Column("protocol", "STRING", "The HTTP version"),
        Column("status", "INT", "The response status"),
        Column("bytes_sent", "BIGINT", "The response size"),
        Column("referrer", "STRING", "The Referer header"),
        Column("user_agent", "STRING", "The User-Agent header"),
        Column("received_at", "TIMESTAMP", "As in iprecords"),
        Column("source", "STRING", "As in iprecords"),
        Column(
            "source_id", "STRING", "With source_partition and source_offset, the key into iprecords"
        ),
        Column("source_partition", "INT", "As in iprecords"),
        Column("source_offset", "BIGINT", "As in iprecords"),
        Column("batch_id", "BIGINT", "As in iprecords"),
    ),
    (
        Column("dt", "STRING", "As in iprecords"),
        Column("hr", "STRING", "As in iprecords"),
    ),
)
_OFFENDERS = Table(
    OFFENDERS,
    "Clients that crossed a threshold",
    (
        Column("rule", "STRING", "The name of the threshold"),
        Column("client", "STRING", "An IPv4 address, an IPv6 /64 network or a host name"),
        Column(
            "event_time", "TIMESTAMP", "The time of the request that crossed the threshold, in UTC"
        ),
        Column("hits", "BIGINT", "The matching requests in the window at that time"),
        Column("expires_at", "TIMESTAMP", "When the client stops being an offender, in UTC"),
        Column("batch_id", "BIGINT", "The number of the commit that added the row"),
        Column("action", "STRING", "block, challenge or watch. Null means block"),
        Column("group_key", "STRING", "What was counted together: the client, a network or fields"),
        Column("reason", "STRING", "Why, in a sentence with the numbers"),
    ),
    (
        Column("dt", "STRING", "UTC day of event_time"),
        Column("hr", "STRING", "UTC hour of event_time, 00 to 23"),
    ),
)


def _of_fraud(name: str) -> Column:
    return next(column for column in _FRAUD.columns if column.name == name)


_REQUESTS = Table(
    REQUESTS,
    "Every field of each record that has a client",
    (
        Column("client", "STRING", "Dotted IPv4, RFC 5952 IPv6 or a lower-case host name"),
        _of_fraud("event_time"),
        Column("host", "STRING", "The site that was asked, in lower case and without its port"),
        Column("user_name", "STRING", "The user name that the server logged"),
        *map(_of_fraud, ("method", "path", "protocol", "status", "bytes_sent")),
        *map(_of_fraud, ("referrer", "user_agent")),
        Column("country", "STRING", "The ISO 3166 code of the client, from geo.databases"),
        Column("asn", "BIGINT", "The autonomous system of the client, from geo.databases"),
        Column("as_name", "STRING", "The name of that autonomous system"),
        Column("is_fraud", "BOOLEAN", "As in iprecords"),
        Column("list_name", "STRING", "The list that blocked the client, otherwise null"),
        *map(_of_fraud, ("received_at", "source", "source_id", "source_partition")),
        *map(_of_fraud, ("source_offset", "batch_id")),
        Column("is_forgeable", "BOOLEAN", "Whether a visitor could have chosen the client"),
    ),
    _FRAUD.partitioned_by,
)
_OVERRIDES = Table(
    OVERRIDES,
    "Each pardon, manual block or challenge, and undo",
    (
        Column("client", "STRING", "An address, a network, a host name, or * for everyone"),
        Column("action", "STRING", "pardon, block, challenge or undo"),
        Column("reason", "STRING", "Why, in the words of its author"),
        Column("author", "STRING", "Who asked for it"),
        Column("event_time", "TIMESTAMP", "When it was asked for, in UTC"),
        Column("expires_at", "TIMESTAMP", "When it ends, in UTC. Null for a pardon with no end"),
        Column("received_at", "TIMESTAMP", "When it was committed, in UTC"),
        Column("batch_id", "BIGINT", "The number of the commit that added the row"),
        Column("undoes", "TIMESTAMP", "For an undo, the event_time of the row that it withdraws"),
        Column("path", "STRING", "For a challenge for everyone, the paths that it covers"),
    ),
    _OFFENDERS.partitioned_by,
)


def _of_requests(*names: str) -> Iterable[Column]:
    return (column for column in _REQUESTS.columns if column.name in names)


_EVENTS = Table(
    EVENTS,
    "What the application has logged, such as logins and payments",
    (
        *_of_requests("client", "event_time"),
        Column("event", "STRING", "Its name, such as login, signup or payment"),
        Column("outcome", "STRING", "success, failure, or another word in lower case"),
        Column("account", "STRING", "The account that it is about"),
        Column("card", "STRING", "The fingerprint of a card, or its masked number"),
        *_of_requests("host", "user_agent"),
        Column("offender", "STRING", "The client as offenders names it: in IPv6, its /64"),
        Column("network", "STRING", "The /24 or /48 of the client"),
        *_of_requests("country", "asn", "as_name", "is_fraud", "list_name", "received_at"),
        *_of_requests("source", "source_id", "source_partition", "source_offset", "batch_id"),
    ),
    _FRAUD.partitioned_by,
)
_INCIDENTS = Table(
    INCIDENTS,
    "Attacks that no single address shows. A row is replaced until its incident is over",
    (
        Column("kind", "STRING", "stuffing, card-testing, swarm or flood"),
        Column("host", "STRING", "The site, if the lines name it"),
        Column("started_at", "TIMESTAMP", "When it began, by the time in the lines, in UTC"),
        Column("detected_at", "TIMESTAMP", "When it could first be told, by the same time"),
        Column("ended_at", "TIMESTAMP", "When it was over, or null while it goes on"),
        Column("reason", "STRING", "The figure, the usual one, and what the traffic has in common"),
        Column("path", "STRING", "A glob of the paths under attack, if most share one"),
        Column("chart", "STRING", "JSON: from the epoch second start, each minute now and usually"),
        Column("id", "STRING", "Its name, which stays the same"),
        Column("batch_id", "BIGINT", "The number of the commit that opened it"),
    ),
    (
        Column("dt", "STRING", "UTC day of detected_at"),
        Column("hr", "STRING", "UTC hour of detected_at, 00 to 23"),
    ),
)
_REVIEWS = Table(
    REVIEWS,
    "What people have made of accounts at risk",
    (
        Column("account", "STRING", "The account, in lower case"),
        Column("mark", "STRING", "reset, safe, or open to take an earlier mark back"),
        Column("note", "STRING", "In the words of its author"),
        *(c for c in _OVERRIDES.columns if c.name in ("author", "event_time", "batch_id")),
    ),
    _OFFENDERS.partitioned_by,
)
#: Its files can be read as those of iprecords.
_ERASED = Table(
    ERASED,
    "The place of each row that was erased from iprecords",
    (
        Column("record", "STRING", "The word erased, and 16 bits of a hash of the line"),
        Column("received_at", "TIMESTAMP", "The start of the hour in which it was received"),
        *(c for c in _RAW.columns if c.name.startswith(("source_", "batch_", "file_"))),
    ),
    _FRAUD.partitioned_by,
)
_ERASURES = Table(
    ERASURES,
    "Each erasure that was finished, without whom it was for",
    (
        Column("event_time", "TIMESTAMP", "When it was finished, in UTC"),
        Column("author", "STRING", "Who ran it"),
        Column("clients", "INT", "How many clients it was for"),
        Column("accounts", "INT", "How many accounts it was for"),
        Column("removed", "BIGINT", "The rows that its last run removed from the tables"),
    ),
    _OFFENDERS.partitioned_by,
)
_ALL = (_RAW, _FRAUD, _OFFENDERS, _REQUESTS, _OVERRIDES, _EVENTS, _INCIDENTS, _REVIEWS)
DEFINITIONS = {table.name: table for table in (*_ALL, _ERASED, _ERASURES)}
