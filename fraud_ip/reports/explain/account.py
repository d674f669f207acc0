"""All that the events say of one account."""

from collections.abc import Collection
from typing import Any

from fraud_ip.query import accounts
from fraud_ip.query.accounts import Rows, is_named, rows_of
from fraud_ip.query.engine import Engine
from fraud_ip.tables.layout import EVENTS
from fraud_ip.tables.period import Period

MOST_ROWS = 100
_COUNTS = """count(CASE WHEN outcome = 'success' THEN 1 END) AS successes,
  count(CASE WHEN outcome = 'failure' THEN 1 END) AS failures,
  min(`time`) AS first_seen, max(`time`) AS last_seen"""


def has_events(engine: Engine, account: str) -> bool:
    where = is_named(account)
    return bool(rows_of(engine, f"SELECT 1 AS n FROM {EVENTS} WHERE {where.sql} LIMIT 1", where))


def explain_account(
    engine: Engine, rules: Collection[str], account: str, period: Period
) -> dict[str, Any]:
    """`rules` are those with `per: account`. The period bounds only its events."""
    where, account = is_named(account), account.strip()
    own = f"{engine.source(EVENTS, period)} WHERE {where.sql}"

    def by(column: str, *more: str) -> Rows:
        """Those that got in come first, so that an attack's failures cannot crowd them out."""
        sql = f"""SELECT {", ".join([column, *more])}, {_COUNTS} FROM {own} AND {column} IS NOT NULL
            GROUP BY {column} ORDER BY least(successes, 1) DESC, last_seen DESC, {column}"""
        return rows_of(engine, f"{sql} LIMIT {MOST_ROWS}", where)

    sql = f"SELECT count(*) AS events, count(DISTINCT client) AS clients, {_COUNTS} FROM {own}"
    (totals,) = rows_of(engine, sql, where)
    newest = f"""SELECT `time`, event, outcome, client, user_agent, card FROM {own}
        ORDER BY `time` DESC, source_offset DESC LIMIT {MOST_ROWS}"""
    risks = accounts.at_risk(engine, where)
    attacks = accounts.under_attack(engine, rules, is_named(account, "group_key"))
    state = "at risk" if risks else "under attack" if attacks else "not at risk"
    why = [risk_in_words(row) for row in risks[:1]] + [attack_in_words(row) for row in attacks]
    return {
        "account": account,
        "state": state,
        "summary": f"{account} is {state}" + f": {'; '.join(why)}" * bool(why),
        **totals,
        "at_risk": risks,
        "attacks": attacks,
        "reviews": accounts.reviews(engine, where, MOST_ROWS),
        "addresses": by("client", "max(country) AS country", "max(as_name) AS as_name"),
        "devices": by("user_agent"),
        "cards": by("card"),
        "newest_events": rows_of(engine, newest, where),
    }


def risk_in_words(row: dict[str, Any]) -> str:
    reason = row["reason"][0].lower() + row["reason"][1:]
    return f"{row['client']} {reason}, at {row['event_time']:%Y-%m-%d %H:%M:%S} UTC"


def attack_in_words(row: dict[str, Any]) -> str:
    who = f"{row['clients']:,} clients have" if row["clients"] > 1 else "a client has"
    return f"{who} offended against {row['rule']} with it"
