"""Spark's arithmetic. DuckDB would divide decimals as doubles, and by zero without an error."""

from fraud_ip.query.exact.values import (
    BIGINT,
    DATE,
    DOUBLE,
    INT,
    INTEGERS,
    INTERVAL,
    MOST_DIGITS,
    TIMESTAMP,
    Value,
    alike,
    cast,
    decimal,
    digits,
    is_decimal,
    is_number,
    refusal,
    unless,
)


def calculate(sign: str, left: Value, right: Value) -> Value:
    kinds = left.type, right.type
    if sign in "+-" and kinds in ((TIMESTAMP, INTERVAL), (DATE, INT)):
        return Value(f"({left.sql} {sign} {right.sql})", left.type)
    if sign in "+-" and kinds == (DATE, INTERVAL) and isinstance(right.literal, int):
        return Value(f"CAST({left.sql} {sign} {right.sql} AS DATE)", DATE)
    is_whole = {*kinds} <= {*INTEGERS}
    if not (is_whole if sign in ("%", "div") else all(map(is_number, kinds))):
        raise refusal(f"{left.type} {sign} {right.type}")
    if DOUBLE not in kinds and not is_whole:
        result = _of_decimals(sign, left, right)
    else:
        kind = {"/": DOUBLE, "div": BIGINT}.get(sign)
        one, other = (cast(left, kind), cast(right, kind)) if kind else alike([left, right])
        result = Value(f"({one.sql} {'//' if sign == 'div' else sign} {other.sql})", one.type)
    if sign in "+-*" or right.literal:
        return result
    is_undefined = f"{right.sql} = 0 AND {left.sql} IS NOT NULL"
    return Value(unless(is_undefined, "division by zero", result.sql), result.type)


def rounded(value: Value, places: Value | None = None) -> Value:
    count = places.literal if places else 0
    if not (isinstance(count, int) and 0 <= count < MOST_DIGITS and is_number(value.type)):
        raise refusal("round(), except of a number to a constant count of decimal places")
    if value.type in INTEGERS:
        return value
    if value.type == DOUBLE:
        return cast(cast(value, decimal(MOST_DIGITS, count)), DOUBLE)
    precision, scale = digits(value.type)
    count = min(scale, count)
    return cast(value, decimal(min(precision - scale + 1 + count, MOST_DIGITS), count))


def whole(function: str, value: Value) -> Value:
    """`floor` or `ceil`."""
    if not is_number(value.type):
        raise refusal(f"{function}() of {value.type}")
    if value.type in INTEGERS:
        return cast(value, BIGINT)
    kind = BIGINT
    if is_decimal(value.type):
        precision, scale = digits(value.type)
        kind = decimal(precision - scale + bool(scale), 0)
    return Value(f"CAST({function}({value.sql}) AS {kind})", kind)


def _of_decimals(sign: str, left: Value, right: Value) -> Value:
    (p1, s1), (p2, s2) = (
        digits(each.type) if each.literal is None else (len(str(each.literal).lstrip("-")), 0)
        for each in (left, right)
    )
    one, other = (f"CAST({v.sql} AS DECIMAL(38,{s}))" for v, s in ((left, s1), (right, s2)))
    if sign != "/":
        scale = s1 + s2 if sign == "*" else max(s1, s2)
        kind = decimal(p1 + p2 + 1 if sign == "*" else max(p1 - s1, p2 - s2) + scale + 1, scale)
        return Value(f"CAST(round({one} {sign} {other}, {digits(kind)[1]}) AS {kind})", kind)
    scale = max(6, s1 + p2 + 1)
    scale = digits(kind := decimal(p1 - s1 + s2 + scale, scale))[1]
    if scale + s2 < s1:
        raise refusal("a division of such long decimals")
    one, other = (
        f"CAST(replace(CAST({sql} AS STRING), '.', '') AS HUGEINT)" for sql in (one, other)
    )
    # With one more digit than is kept, by which to round.
    quotient = f"CAST({one} * {10 ** (scale - s1 + s2 + 1)} // {other} AS DECIMAL(38,0))"
    return Value(f"CAST(round({quotient} * 0.{'0' * scale}1, {scale}) AS {kind})", kind)
