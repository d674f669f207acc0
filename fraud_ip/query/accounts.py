"""Questions about accounts. A name is compared in lower case."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta, timezone
from typing import Any

from fraud_ip.base.values import in_utc
from fraud_ip.query.conditions import EVERY_ROW, Where
from fraud_ip.query.engine import Engine
from fraud_ip.tables import hql
from fraud_ip.tables.layout import EVENTS, INCIDENTS, OFFENDERS, REQUESTS, REVIEWS
from fraud_ip.tables.period import timestamp

Rows = list[dict[str, Any]]
_NO_REQUESTS = (
    "(SELECT `client`, `event_time`, `dt`, '' AS `method` FROM `events` WHERE false) `no`"
)
_MOST_DAYS = 366


def at_risk(engine: Engine, where: Where = EVERY_ROW) -> Rows:
    """The named query's rows. Of `requests`, it reads just the days that had stuffing."""
    waves = f"SELECT started_at, ended_at FROM {INCIDENTS} WHERE kind = 'stuffing'"
    days = set[str]()
    for wave in rows_of(engine, waves):
        start, end = wave["started_at"], wave["ended_at"] or datetime.now(timezone.utc)
        count = min((end - start).days + 2, _MOST_DAYS)
        days.update(f"'{start + timedelta(days=n):%Y-%m-%d}'" for n in range(count))
    own = f"(SELECT * FROM {REQUESTS} WHERE dt IN ({', '.join(sorted(days))})) `own`"
    sql = str(hql.named_query("accounts-at-risk")).replace(
        "`requests`", own if days else _NO_REQUESTS
    )
    order = "event_time DESC, account, client"
    return rows_of(
        engine, f"SELECT * FROM ({sql}) AS risks WHERE {where.sql} ORDER BY {order}", where
    )


def under_attack(engine: Engine, rules: Collection[str], where: Where = EVERY_ROW) -> Rows:
    """The accounts on which some rules with `per: account` have an offence in force."""
    where &= Where.of(f"rule IN ({', '.join('?' * len(rules)) or 'NULL'})", *rules)
    return rows_of(
        engine,
        f"""SELECT group_key AS account, rule, count(DISTINCT client) AS clients,
          max(expires_at) AS `until`
        FROM {OFFENDERS} WHERE {where.sql} AND action <> 'watch'
          AND expires_at > {timestamp(datetime.now(timezone.utc))}
        GROUP BY group_key, rule ORDER BY clients DESC, account, rule""",
        where,
    )


def own_networks(engine: Engine, names: Collection[str], risks: Rows) -> dict[str, set[str]]:
    """Those from which each account was used with success, but for the logins at risk."""
    where = Where.of("lower(account) IN (SELECT explode(split(?, '\\n')))", "\n".join(names))
    sql = f"""SELECT DISTINCT lower(account) AS account, client, network FROM {EVENTS}
        WHERE outcome = 'success' AND {where.sql}"""
    doubted = {(row["account"].lower(), row["client"]) for row in risks}
    found, tainted = defaultdict(set), set()
    for row in rows_of(engine, sql, where) if names else ():
        found[row["account"]].add(row["network"])
        if (row["account"], row["client"]) in doubted:
            tainted.add((row["account"], row["network"]))
    return {name: {n for n in own if (name, n) not in tainted} for name, own in found.items()}


def is_named(account: str, column: str = "account") -> Where:
    return Where.of(f"lower({column}) = ?", account.strip().lower())


def reviews(engine: Engine, where: Where, most: int) -> Rows:
    """The newest first."""
    sql = f"SELECT account, mark, note, author, event_time FROM {REVIEWS} WHERE {where.sql}"
    return rows_of(engine, f"{sql} ORDER BY event_time DESC LIMIT {most}", where)


def rows_of(engine: Engine, sql: str, where: Where = EVERY_ROW) -> Rows:
    """With times in UTC, from either engine."""
    return [
        {name: in_utc(own) if isinstance(own, datetime) else own for name, own in row.items()}
        for row in engine.table(sql, values=where.values).to_pylist()
    ]
