"""Typed pieces of DuckDB SQL, and Spark's conversions between their types."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from fraud_ip.errors import UsageError

REMEDY = "use --engine spark"
INT, BIGINT, DOUBLE, STRING, BOOLEAN = "INT", "BIGINT", "DOUBLE", "STRING", "BOOLEAN"
DATE, TIMESTAMP, INTERVAL, STRINGS, NULL = "DATE", "TIMESTAMP", "INTERVAL", "STRING[]", "NULL"
INTEGERS, TIMES = (INT, BIGINT), (DATE, TIMESTAMP)
MOST_DIGITS = 38


class Value(NamedTuple):
    sql: str
    type: str
    #: A column's or a constant's.
    name: str | None = None
    literal: str | int | None = None


def refusal(what: str, advice: str = "") -> UsageError:
    return UsageError(f"DuckDB may not give Spark's answer for {what}; {advice}{REMEDY}")


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def unless(condition: str, what: str, sql: str) -> str:
    """SQL that fails for the rows that meet a condition."""
    return f"CASE WHEN {condition} THEN error({quoted(what)}) ELSE {sql} END"


def matching(text: str, pattern: str, what: str, sql: str) -> str:
    """SQL that fails for text of any other form."""
    return unless(f"NOT regexp_full_match({text}, {quoted(pattern)})", what, sql)


def literal_text(value: Value, what: str) -> str:
    if not isinstance(value.literal, str):
        raise refusal(f"{what} that is not a constant")
    return value.literal


def decimal(precision: int, scale: int) -> str:
    """Past 38 digits Spark gives up decimal places, but keeps six."""
    if precision > MOST_DIGITS:
        precision, scale = MOST_DIGITS, max(MOST_DIGITS - precision + scale, min(scale, 6))
    return f"DECIMAL({precision},{scale})"


def is_decimal(kind: str) -> bool:
    return kind.startswith("DECIMAL")


def is_number(kind: str) -> bool:
    return kind in (*INTEGERS, DOUBLE) or is_decimal(kind)


def digits(kind: str) -> tuple[int, int]:
    """The precision and scale of an exact number."""
    if kind in INTEGERS:
        return (10 if kind == INT else 20), 0
    precision, scale = kind.removeprefix("DECIMAL(").removesuffix(")").split(",")
    return int(precision), int(scale)


def alike(values: Sequence[Value]) -> list[Value]:
    """The values in the type that Spark gives them together."""
    kind = functools.reduce(wider, (value.type for value in values))
    return [cast(value, kind) for value in values]


def wider(one: str, other: str) -> str:
    kinds = {one, other} - {NULL}
    if len(kinds) < 2:
        return kinds.pop() if kinds else NULL
    if kinds == {*TIMES}:
        return TIMESTAMP
    if kinds == {*INTEGERS}:
        return BIGINT
    if all(map(is_number, kinds)):
        if DOUBLE in kinds:
            return DOUBLE
        scale = max(digits(kind)[1] for kind in kinds)
        whole = max(digits(kind)[0] - digits(kind)[1] for kind in kinds)
        if whole + scale <= MOST_DIGITS:
            return decimal(whole + scale, scale)
    raise refusal(f"a mix of {one} and {other} without a CAST")


def comparable(values: Sequence[Value]) -> list[Value]:
    """Beside a whole number or a time, text is read as one."""
    others = {value.type for value in values} - {STRING, NULL}
    if len(others) == 1 and (kind := others.pop()) in (*INTEGERS, *TIMES):
        kind = BIGINT if kind == INT else kind
        values = [cast(value, kind) if value.type == STRING else value for value in values]
    if any(value.type == STRINGS for value in values):
        raise refusal("a comparison of arrays")
    return alike(values)


def cast(value: Value, kind: str, *, or_null: bool = False) -> Value:
    """Spark's CAST, or with `or_null` its TRY_CAST."""
    if value.type == kind:
        return value
    verb = "TRY_CAST" if or_null else "CAST"
    return Value(f"{verb}({_castable(value, kind, or_null)} AS {kind})", kind, value.name)


def epoch_seconds(time: str) -> str:
    return f"(epoch_us(date_trunc('second', {time})) // 1000000)"


def in_common_era(time: str, sql: str) -> str:
    return unless(f"year({time}) NOT BETWEEN 1000 AND 9999", "a year without four digits", sql)


_DAY, _CLOCK = r"[1-9]\d{3}-\d\d?-\d\d?", r"([01]\d|2[0-3]):[0-5]\d"
_SECONDS = r":[0-5]\d(\.\d{1,6})?"
_FORMS = {
    DATE: rf"{_DAY}([ T]{_CLOCK}({_SECONDS})?)?",
    TIMESTAMP: rf"{_DAY}([ T]{_CLOCK}({_SECONDS}(Z|[+-](0\d|1[0-7]):[0-5]\d)?)?)?",
    BOOLEAN: "true|false",
    DOUBLE: r"-?\d{1,30}(\.\d+)?",
}


def _castable(value: Value, kind: str, or_null: bool) -> str:
    """SQL of which DuckDB's cast gives what Spark's does of the value."""
    sql, source = value.sql, value.type
    if source == NULL or {source, kind} == {*TIMES}:
        return sql
    if source == STRING:
        return _from_text(sql, kind, or_null)
    if kind == STRING:
        return _as_text(sql, source)
    if kind in INTEGERS and (is_number(source) or source == BOOLEAN):
        return sql if source in (*INTEGERS, BOOLEAN) else f"trunc({sql})"
    if is_number(source) and is_number(kind):
        if source in INTEGERS:
            return sql
        if source == DOUBLE:  # Spark rounds the digits that it would print
            sql = f"CAST(CAST({sql} AS STRING) AS DECIMAL({MOST_DIGITS},20))"
            if digits(kind)[1] > 10:
                raise refusal("more than ten decimal places of a DOUBLE")
        return f"CAST({sql} AS STRING)" if kind == DOUBLE else f"round({sql}, {digits(kind)[1]})"
    if source == TIMESTAMP and kind in INTEGERS:
        return epoch_seconds(sql)
    if source in INTEGERS and kind == TIMESTAMP:
        return f"make_timestamp(CAST({sql} AS BIGINT) * 1000000)"
    if (source in INTEGERS and kind == BOOLEAN) or (source == BOOLEAN and kind == DOUBLE):
        return sql
    raise refusal(f"a cast of {source} to {kind}")


def _from_text(sql: str, kind: str, or_null: bool) -> str:
    if kind in INTEGERS and or_null:
        return rf"regexp_extract({sql}, '^[\x00-\x20\x7f]*([+-]?\d+)[\x00-\x20\x7f]*$', 1)"
    if not (form := r" *[+-]?\d+ *" if kind in INTEGERS else _FORMS.get(kind)):
        raise refusal(f"a cast of STRING to {kind}")
    read = f"CAST({sql} AS TIMESTAMPTZ)" if kind == TIMESTAMP else sql
    return matching(sql, form, f"text that is no plain {kind}", read)


def _as_text(sql: str, source: str) -> str:
    if source in (*INTEGERS, BOOLEAN):
        return sql
    if source in TIMES:
        return in_common_era(sql, sql)
    if is_decimal(source):  # or it may lack its leading zero
        return f"CAST({sql} AS DECIMAL({MOST_DIGITS},{digits(source)[1]}))"
    if source == DOUBLE:
        has_exponent = f"{sql} <> 0 AND (abs({sql}) < 1e-3 OR abs({sql}) >= 1e7)"
        return unless(has_exponent, "a very large or small DOUBLE as text", sql)
    raise refusal(f"a cast of {source} to STRING")
