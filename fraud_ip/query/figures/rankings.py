"""The clients, networks, countries, lists and paths with the most requests, in one query."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from fraud_ip.query.conditions import EVERY_ROW, NETWORK, PAGE, Where
from fraud_ip.query.engine import Engine
from fraud_ip.tables.period import Period

Kind = Literal["client", "network", "country", "list", "path"]
TOP = 10
_OF_A_CLIENT = {
    "client": "client",
    "network": NETWORK,
    "country": "country",
    "list": "list_name",
}


class Ranked(NamedTuple):
    """Only `rank` gives the last two: epoch seconds, and the list of a client's last hit."""

    name: str
    hits: int
    clients: int
    last_seen: int | None = None
    list_name: str | None = None


@dataclass(frozen=True)
class Ranking:
    """The few with the most hits, how many there are in all, and the hits of them all."""

    top: Sequence[Ranked]
    count: int
    hits: int


def rank(
    engine: Engine, table: str, period: Period, kinds: Sequence[Kind], where: Where = EVERY_ROW
) -> dict[str, Ranking]:
    """Of `fraudips` or `requests`."""
    keys = "client, list_name" + ", country" * ("country" in kinds)
    sql = f"""
    WITH chosen AS (
      SELECT {keys}, path, `time` FROM {engine.source(table, period)} WHERE {where.sql}
    ), clients AS (
      SELECT {keys}, count(*) AS hits, max(`time`) AS `time` FROM chosen GROUP BY {keys}
    ), paths AS (SELECT {PAGE} AS name, client, `time` FROM chosen)
    {" UNION ALL ".join(f"SELECT * FROM ({_top(kind)}) AS `{kind}`" for kind in kinds)}"""
    rows = engine.table(sql, period, where.values).to_pylist()
    return {kind: _ranking(kind, [row for row in rows if row["kind"] == kind]) for kind in kinds}


def _top(kind: Kind) -> str:
    rows, hits, listed = "paths", "count(*)", "CAST(NULL AS STRING)"
    if kind != "path":
        rows, hits = f"(SELECT *, {_OF_A_CLIENT[kind]} AS name FROM clients) AS named", "sum(hits)"
    if kind == "client":
        listed = "max_by(list_name, `time`)"
    return f"""SELECT '{kind}' AS kind, *, count(*) OVER () AS `of`, sum(hits) OVER () AS all_hits
    FROM (
      SELECT name, {hits} AS hits, count(DISTINCT client) AS clients,
        unix_micros(max(`time`)) DIV 1000000 AS last_seen, {listed} AS list_name
      FROM {rows} WHERE name IS NOT NULL GROUP BY name
    ) AS counted ORDER BY hits DESC, name LIMIT {TOP}"""


def _ranking(kind: Kind, rows: list[dict[str, Any]]) -> Ranking:
    rows.sort(key=lambda row: (-row["hits"], row["name"]))
    top = [Ranked(*(row[field] for field in Ranked._fields)) for row in rows]
    count, hits = (rows[0]["of"], rows[0]["all_hits"]) if rows else (0, 0)
    return with_canonical_names(kind, Ranking(top, count, hits))


def with_canonical_names(kind: Kind, ranking: Ranking) -> Ranking:
    """Networks are counted with their zeros spelt out."""
    if kind != "network":
        return ranking
    top = [one._replace(name=str(ipaddress.ip_network(one.name))) for one in ranking.top]
    return Ranking(top, ranking.count, ranking.hits)
