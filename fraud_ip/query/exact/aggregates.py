"""The functions of groups and of windows that are known to agree."""

from fraud_ip.query.exact.arithmetic import calculate
from fraud_ip.query.exact.functions import passed
from fraud_ip.query.exact.values import (
    BIGINT,
    BOOLEAN,
    DOUBLE,
    INT,
    INTEGERS,
    MOST_DIGITS,
    STRING,
    STRINGS,
    Value,
    cast,
    decimal,
    digits,
    is_decimal,
    refusal,
    wider,
)

#: DuckDB's name for each function of one argument, with the type that it takes and gives.
_SIMPLE = {
    **dict.fromkeys(("stddev", "stddev_samp"), ("stddev_samp", DOUBLE)),
    **dict.fromkeys(("variance", "var_samp"), ("var_samp", DOUBLE)),
    **{name: (name, DOUBLE) for name in ("stddev_pop", "var_pop")},
    **{name: (name, BOOLEAN) for name in ("bool_and", "bool_or")},
}
_RANKS = {"row_number": INT, "rank": INT, "dense_rank": INT, "percent_rank": DOUBLE}
AGGREGATES = {
    *("count", "count_if", "sum", "avg", "mean", "min", "max", "min_by", "max_by", "median"),
    *("percentile", "collect_set", "collect_list", "ntile", "lag", "lead", "first_value"),
    *("last_value", *_SIMPLE, *_RANKS),
}


def aggregate(name: str, arguments: list[Value], is_distinct: bool, clauses: str) -> Value:
    """`clauses` are its FILTER and OVER."""

    def of(function: str, *values: Value) -> str:
        listed = ", ".join(value.sql for value in values)
        return f"{function}({'DISTINCT ' * is_distinct}{listed}){clauses}"

    def typed(sql: str, kind: str) -> Value:
        return Value(f"CAST({sql} AS {kind})", kind)

    match name, arguments:
        case "count", [_, *_]:
            known = " AND ".join(f"{value.sql} IS NOT NULL" for value in arguments)
            row = f"CASE WHEN {known} THEN row({', '.join(value.sql for value in arguments)}) END"
            return Value(of(name, Value(row, "ROW") if arguments[1:] else arguments[0]), BIGINT)
        case "count_if", [value]:
            return Value(
                of("count", Value(f"nullif({passed(value, BOOLEAN).sql}, false)", BOOLEAN)), BIGINT
            )
        case "sum", [value] if is_decimal(value.type):
            precision, scale = digits(value.type)
            return typed(of(name, value), decimal(min(precision + 10, MOST_DIGITS), scale))
        case "sum", [value] if value.type in (*INTEGERS, DOUBLE):
            return typed(of(name, value), wider(value.type, BIGINT))
        case "avg" | "mean", [value] if value.type in (*INTEGERS, DOUBLE):
            return Value(f"(CAST({of('sum', value)} AS DOUBLE) / {of('count', value)})", DOUBLE)
        case "avg" | "mean", [value] if is_decimal(value.type) and digits(value.type)[0] <= 24:
            precision, scale = digits(value.type)
            total = aggregate("sum", arguments, is_distinct, clauses)
            count = Value(f"nullif({of('count', value)}, 0)", BIGINT)
            return cast(calculate("/", total, count), decimal(precision + 4, scale + 4))
        case "min" | "max", [value] if value.type != STRINGS:
            return Value(of(name, value), value.type)
        case "min_by" | "max_by", [value, key] if key.type != STRINGS:
            return Value(of(f"arg_{name[:3]}_null", value, key), value.type)
        case "median", [value]:
            return Value(of(name, passed(value, DOUBLE)), DOUBLE)
        case "percentile", [value, share] if is_decimal(share.type) and "-" not in share.sql:
            return Value(of("quantile_cont", passed(value, DOUBLE), share), DOUBLE)
        case "collect_set" | "collect_list", [value] if value.type == STRING:
            is_distinct |= name == "collect_set"
            return Value(
                f"list_filter(coalesce({of('list', value)}, []), lambda x: x IS NOT NULL)", STRINGS
            )
        case _, [value] if name in _SIMPLE:
            function, kind = _SIMPLE[name]
            return Value(of(function, passed(value, kind)), kind)
        case _, [] if name in _RANKS:
            return typed(of(name), _RANKS[name])
        case "ntile", [count] if isinstance(count.literal, int):
            return typed(of(name, count), INT)
        case "first_value" | "last_value" | "lag" | "lead", [value] if " OVER " in clauses:
            return Value(of(name, value), value.type)
        case "lag" | "lead", [value, step, *default] if isinstance(step.literal, int):
            if all(wider(value.type, each.type) == value.type for each in default):
                return Value(of(name, value, step, *default), value.type)
    raise refusal(f"{name}({', '.join(value.type for value in arguments)})")
