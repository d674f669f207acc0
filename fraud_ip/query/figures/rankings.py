"""The clients, networks, countries, lists and paths with the most requests, in one query."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from fraud_ip.query.conditions import EVERY_ROW, NETWORK, PAGE, Where
from fraud_ip.query.engine import Engine
from fraud_ip.tables import layout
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
    """Only `fraudips` gives the last two: epoch seconds, and the list of a client's last hit."""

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
    has_last = table == layout.FRAUD
    keys = "client" + ", country" * ("country" in kinds) + ", list_name" * has_last
    time, last = (", `time`", ", max(`time`) AS `time`") if has_last else ("", "")
    sql = f"""
    WITH chosen AS (
      SELECT {keys}, {PAGE} AS path{time} FROM {engine.source(table, period)} WHERE {where.sql}
    ), clients AS (SELECT {keys}, count(*) AS hits{last} FROM chosen GROUP BY {keys})
    {" UNION ALL ".join(f"SELECT * FROM ({_top(k, has_last)}) AS `{k}`" for k in kinds)}"""
    rows = engine.table(sql, period, where.values).to_pylist()
    return {kind: _ranking(kind, [row for row in rows if row["kind"] == kind]) for kind in kinds}


def _top(kind: Kind, has_last: bool) -> str:
    """Clients are counted only for the few at the top."""
    rows = "(SELECT *, path AS name, 1 AS hits FROM chosen) AS named"
    if kind != "path":
        rows = f"(SELECT *, {_OF_A_CLIENT[kind]} AS name FROM clients) AS named"
    seen = "unix_micros(max(`time`)) DIV 1000000" if has_last else "CAST(NULL AS BIGINT)"
    listed = (
        "max_by(list_name, `time`)" if has_last and kind == "client" else "CAST(NULL AS STRING)"
    )
    return f"""SELECT '{kind}' AS kind, name, total AS hits, `of`, all_hits,
      count(DISTINCT client) AS clients, {seen} AS last_seen, {listed} AS list_name
    FROM {rows} JOIN (
      SELECT name, sum(hits) AS total, count(*) OVER () AS `of`, sum(sum(hits)) OVER () AS all_hits
      FROM {rows} WHERE name IS NOT NULL GROUP BY name ORDER BY total DESC, name LIMIT {TOP}
    ) AS busiest USING (name) GROUP BY name, total, `of`, all_hits"""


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
