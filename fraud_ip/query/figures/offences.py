"""SQL for the offences that are in force during a period, for an engine of a `Pool`.

An offence is in force from the request that made it until it expires.
"""

from fraud_ip.query.conditions import OFFENDER, Where
from fraud_ip.query.engine import Engine
from fraud_ip.tables import layout
from fraud_ip.tables.period import Period, micros

# By a clock that is ahead, an offence can expire before its request.
_END = "greatest(unix_micros(expires_at), unix_micros(event_time) + 1)"


def in_force(engine: Engine, period: Period) -> str:
    """To follow FROM."""
    begun = engine.source(layout.OFFENDERS, Period(None, period.until))
    lasts = f"{_END} > {micros(period.since)}" if period.since else "true"
    return f"(SELECT * FROM {begun} WHERE {lasts}) AS {layout.OFFENDERS}"


def is_suspect(engine: Engine, period: Period) -> Where:
    """For `requests`: it is flagged, or its client is one of the period's offenders."""
    return Where(f"is_fraud OR {OFFENDER} IN (SELECT {OFFENDER} FROM {in_force(engine, period)})")


def spans(engine: Engine, period: Period) -> str:
    """Each `offender`, from `starts` until `ends` in epoch microseconds. No two overlap."""
    earlier = "PARTITION BY client ORDER BY event_time, expires_at"
    earlier += " ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
    return f"""SELECT * FROM (
      SELECT {OFFENDER} AS offender, {_END} AS ends,
        greatest(unix_micros(event_time), max({_END}) OVER ({earlier})) AS starts
      FROM {in_force(engine, period)}
    ) AS each_offence WHERE starts < ends"""
