"""The functions of single rows that are known to agree."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from fraud_ip.query.exact import patterns
from fraud_ip.query.exact.arithmetic import calculate, rounded, whole
from fraud_ip.query.exact.values import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    INT,
    INTEGERS,
    NULL,
    STRING,
    STRINGS,
    TIMES,
    TIMESTAMP,
    Value,
    alike,
    cast,
    comparable,
    epoch_seconds,
    is_number,
    literal_text,
    quoted,
    refusal,
    unless,
)

ANY = "ANY"
_NOW = Value("CAST(now() AS TIMESTAMP)", TIMESTAMP)
_UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
_MICROS = {"second": 10**6, "minute": 60 * 10**6, "hour": 3600 * 10**6, "day": 86400 * 10**6}


class Function(NamedTuple):
    #: Their types. One with `?` is optional, with `*` repeats, and with `!` is not converted.
    parameters: str
    build: Callable[..., Value]


def call(name: str, arguments: list[Value]) -> Value:
    if name not in FUNCTIONS:
        raise refusal(f"{name}()")
    kinds = FUNCTIONS[name].parameters.split()
    least = sum(not kind.endswith("?") for kind in kinds)
    if kinds and kinds[-1].endswith("*"):
        kinds += kinds[-1:] * len(arguments)
    if not least <= len(arguments) <= len(kinds):
        raise refusal(f"{name}() with {len(arguments)} arguments")
    given = zip(arguments, kinds, strict=False)
    return FUNCTIONS[name].build(*(passed(value, kind.rstrip("?*")) for value, kind in given))


def passed(value: Value, kind: str) -> Value:
    """An argument, converted as Spark does unasked."""
    sources = {INT: INTEGERS, BIGINT: INTEGERS, DATE: (*TIMES, STRING), TIMESTAMP: (*TIMES, STRING)}
    if kind == ANY:
        return value
    if kind.endswith("!") and value.type == kind[:-1]:
        return value
    is_taken = not kind.endswith("!") and value.type in (kind, NULL, *sources.get(kind, ()))
    if not (is_taken or kind == STRING or (kind == DOUBLE and is_number(value.type))):
        raise refusal(f"{value.type} in place of {kind}")
    return cast(value, kind)


def item(array: Value, index: Value, first: int = 1) -> Value:
    """`element_at`, or with `first` 0 an index in brackets."""
    place = index.literal
    if (
        array.type != STRINGS
        or not isinstance(place, int)
        or first - 1 == place
        or place < 0 == first
    ):
        raise refusal("this index")
    place += 1 - first
    is_outside = f"len({array.sql}) < {abs(place)}"
    return Value(unless(is_outside, "an index past the end", f"({array.sql})[{place}]"), STRING)


def _sql(parameters: str, kind: str, template: str, *defaults: str) -> Function:
    """One that is null if any argument is. `defaults` are for the last parameters."""

    def build(*arguments: Value) -> Value:
        missing = len(parameters.split()) - len(arguments)
        sql = template.format(*(a.sql for a in arguments), *defaults[len(defaults) - missing :])
        known = [f"{a.sql} IS NOT NULL" for a in arguments if a.literal is None]
        if known and len(arguments) > 1:
            sql = f"CASE WHEN {' AND '.join(known)} THEN {sql} END"
        return Value(f"CAST({sql} AS {kind})", kind)

    return Function(parameters, build)


def _of_alike(function: str, *arguments: Value) -> Value:
    values = alike(arguments)
    return Value(f"{function}({', '.join(value.sql for value in values)})", values[0].type)


def _if(condition: Value, one: Value, other: Value) -> Value:
    one, other = alike([one, other])
    return Value(f"CASE WHEN {condition.sql} THEN {one.sql} ELSE {other.sql} END", one.type)


def _nullif(one: Value, other: Value) -> Value:
    is_equal = " = ".join(value.sql for value in comparable([one, other]))
    return Value(f"CASE WHEN {is_equal} THEN NULL ELSE {one.sql} END", one.type)


def _abs(value: Value) -> Value:
    if not is_number(value.type):
        raise refusal(f"abs() of {value.type}")
    return Value(f"abs({value.sql})", value.type)


def _concat(*texts: Value) -> Value:
    return Value(f"({' || '.join(text.sql for text in texts)})", STRING)


def _concat_ws(*texts: Value) -> Value:
    return Value(f"concat_ws({', '.join(text.sql for text in texts)})", STRING)


def _rlike(text: Value, pattern: Value) -> Value:
    found = patterns.regex(text, pattern)
    return Value(f"regexp_matches({found.subject}, {found.sql})", BOOLEAN)


def _extract(text: Value, pattern: Value, group: Value | None = None) -> Value:
    found, number = patterns.regex(text, pattern, captures=True), group.literal if group else 1
    if not isinstance(number, int) or not 0 <= number <= found.groups:
        raise refusal("a group that the regular expression lacks")
    return Value(f"regexp_extract({found.subject}, {found.sql}, {number})", STRING)


def _replace(text: Value, pattern: Value, replacement: Value) -> Value:
    found = patterns.regex(text, pattern, captures=True, repeats=True)
    written = literal_text(replacement, "a replacement")
    if not re.fullmatch(rf"([^\\$]|\$[0-{min(found.groups, 9)}](?!\d))*", written):
        raise refusal(f"the replacement {written!r}")
    written = quoted(written.replace("$", "\\"))
    return Value(f"regexp_replace({found.subject}, {found.sql}, {written}, 'g')", STRING)


def _split(text: Value, pattern: Value) -> Value:
    found = patterns.regex(text, pattern, captures=True, repeats=True)
    if re.search(r"(?<!\[)\^|\\b", str(pattern.literal)):  # DuckDB 1.5 starts anew after a match
        raise refusal("split() at an anchor")
    return Value(f"string_split_regex({found.subject}, {found.sql})", STRINGS)


def _unit(unit: Value, known: tuple[str, ...]) -> str:
    if (name := literal_text(unit, "a unit").lower()) not in known:
        raise refusal(f"the unit {name!r}")
    return name


def _date_trunc(unit: Value, time: Value) -> Value:
    return Value(f"CAST(date_trunc('{_unit(unit, _UNITS)}', {time.sql}) AS TIMESTAMP)", TIMESTAMP)


def _date_part(unit: Value, time: Value) -> Value:
    name = _unit(unit, _UNITS[:-1])
    return call("weekofyear" if name == "week" else name, [time])


def _timestampdiff(unit: Value, start: Value, end: Value) -> Value:
    length = _MICROS[_unit(unit, (*_MICROS,))]
    return Value(f"((epoch_us({end.sql}) - epoch_us({start.sql})) // {length})", BIGINT)


def _to_time(kind: str, value: Value, *form: Value) -> Value:
    return cast(patterns.text_as_time(passed(value, "STRING!"), *form) if form else value, kind)


def _unix_timestamp(value: Value = _NOW, *form: Value) -> Value:
    """It drops a fraction, where a cast rounds down."""
    is_text = form or value.type == STRING
    time = patterns.text_as_time(passed(value, "STRING!"), *form) if is_text else value
    return Value(f"(epoch_us({passed(time, TIMESTAMP).sql}) // 1000000)", BIGINT)


def _from_unixtime(seconds: Value, *form: Value) -> Value:
    return patterns.time_as_text(cast(seconds, TIMESTAMP), *form)


_START = "CASE WHEN {1} < 0 THEN length({0}) + {1} ELSE greatest({1} - 1::BIGINT, 0) END"
_SUBSTRING = f"substring({{0}}, greatest({_START}, 0) + 1, greatest({{2}} + least({_START}, 0), 0))"
_PARTS = (
    "CASE WHEN {2} < 0 THEN string_split({0}, {1})[greatest({2}, -len(string_split({0}, {1}))):]"
)
_PARTS += " ELSE string_split({0}, {1})[:{2}] END"
_ONE_MARK = partial(unless, "length({1}) <> 1", "a delimiter that is not one character")
_PAD = "CASE WHEN {{1}} <= 0 THEN '' ELSE {}({{0}}, {{1}}, {{2}}) END"

#: Each by its names.
_FUNCTIONS = {
    "coalesce": Function("ANY*", partial(_of_alike, "coalesce")),
    "nvl ifnull": Function("ANY ANY", partial(_of_alike, "coalesce")),
    **{name: Function("ANY ANY*", partial(_of_alike, name)) for name in ("greatest", "least")},
    "if": Function("BOOLEAN ANY ANY", _if),
    "nullif": Function("ANY ANY", _nullif),
    "isnull": _sql("ANY", BOOLEAN, "{0} IS NULL"),
    "isnotnull": _sql("ANY", BOOLEAN, "{0} IS NOT NULL"),
    **{
        k.lower(): Function("ANY", partial(cast, kind=k))
        for k in (*INTEGERS, *TIMES, DOUBLE, STRING)
    },
    # Numbers
    "abs": Function("ANY", _abs),
    "round": Function("ANY INT?", rounded),
    "floor": Function("ANY", partial(whole, "floor")),
    "ceil ceiling": Function("ANY", partial(whole, "ceil")),
    "mod": Function("ANY ANY", partial(calculate, "%")),
    "sqrt": _sql("DOUBLE", DOUBLE, "sqrt({0})"),
    "pow power": _sql("DOUBLE DOUBLE", DOUBLE, "pow({0}, {1})"),
    **{
        n: _sql("DOUBLE", DOUBLE, f"CASE WHEN {{0}} > 0 THEN {n}({{0}}) END")
        for n in ("ln", "log10")
    },
    # Text
    "length char_length len": _sql("STRING", INT, "length({0})"),
    "lower lcase": Function("STRING", patterns.lower),
    "upper ucase": Function("STRING", patterns.upper),
    **{name: _sql("STRING", STRING, f"{name}({{0}}, ' ')") for name in ("trim", "ltrim", "rtrim")},
    "concat": Function("STRING*", _concat),
    "concat_ws": Function("STRING STRING*", _concat_ws),
    "substring substr": _sql("STRING INT INT?", STRING, _SUBSTRING, str(2**31 - 1)),
    **{n: _sql("STRING INT", STRING, f"{n}({{0}}, greatest({{1}}, 0))") for n in ("left", "right")},
    **{n: _sql("STRING INT STRING?", STRING, _PAD.format(n), "' '") for n in ("lpad", "rpad")},
    "repeat": _sql("STRING INT", STRING, "repeat({0}, {1})"),
    "replace": _sql("STRING STRING STRING?", STRING, "replace({0}, {1}, {2})", "''"),
    "instr": _sql("STRING STRING", INT, "instr({0}, {1})"),
    "locate": _sql("STRING STRING", INT, "instr({1}, {0})"),
    "contains": _sql("STRING STRING", BOOLEAN, "contains({0}, {1})"),
    "startswith": _sql("STRING STRING", BOOLEAN, "starts_with({0}, {1})"),
    "endswith": _sql("STRING STRING", BOOLEAN, "ends_with({0}, {1})"),
    "split_part": _sql(
        "STRING STRING INT",
        STRING,
        unless("{1} = '' OR {2} = 0", "an empty delimiter or part 0", "split_part({0}, {1}, {2})"),
    ),
    "substring_index": _sql(
        "STRING STRING INT", STRING, _ONE_MARK(f"coalesce(array_to_string({_PARTS}, {{1}}), '')")
    ),
    "md5": _sql("STRING!", STRING, "md5({0})"),
    "rlike regexp_like": Function("STRING STRING", _rlike),
    "regexp_extract": Function("STRING STRING INT?", _extract),
    "regexp_replace": Function("STRING STRING STRING", _replace),
    "split": Function("STRING STRING", _split),
    "element_at": Function("ANY INT", item),
    "size": _sql(STRINGS, INT, unless("{0} IS NULL", "the size of null", "len({0})")),
    "sort_array": _sql(STRINGS, STRINGS, "list_sort({0})"),
    "array_join": _sql(f"{STRINGS} STRING!", STRING, "coalesce(array_to_string({0}, {1}), '')"),
    "array_contains": _sql(f"{STRINGS} STRING!", BOOLEAN, "list_contains({0}, {1})"),
    # Times
    "now current_timestamp": Function("", lambda: _NOW),
    "current_date": Function("", lambda: cast(_NOW, DATE)),
    **{n: _sql("DATE", INT, f"{n}({{0}})") for n in ("year", "quarter", "month", "dayofyear")},
    **{n: _sql("TIMESTAMP", INT, f"{n}({{0}})") for n in ("hour", "minute", "second")},
    "day dayofmonth": _sql("DATE", INT, "day({0})"),
    "dayofweek": _sql("DATE", INT, "dayofweek({0}) + 1"),
    "weekday": _sql("DATE", INT, "isodow({0}) - 1"),
    "weekofyear": _sql("DATE", INT, "weekofyear({0})"),
    "date_part": Function("STRING TIMESTAMP", _date_part),
    "date_trunc": Function("STRING TIMESTAMP", _date_trunc),
    "date_add": _sql("DATE INT!", DATE, "{0} + {1}"),
    "date_sub": _sql("DATE INT!", DATE, "{0} - {1}"),
    "datediff": _sql("DATE DATE", INT, "{0} - {1}"),
    "timestampdiff": Function("STRING TIMESTAMP TIMESTAMP", _timestampdiff),
    "date_format": Function("TIMESTAMP STRING", patterns.time_as_text),
    "to_date": Function("ANY STRING?", partial(_to_time, DATE)),
    "to_timestamp": Function("ANY STRING?", partial(_to_time, TIMESTAMP)),
    "unix_timestamp to_unix_timestamp": Function("ANY? STRING?", _unix_timestamp),
    "from_unixtime": Function("BIGINT STRING?", _from_unixtime),
    "unix_seconds": _sql("TIMESTAMP!", BIGINT, epoch_seconds("{0}")),
    "unix_micros": _sql("TIMESTAMP!", BIGINT, "epoch_us({0})"),
    "timestamp_seconds": Function("BIGINT", partial(cast, kind=TIMESTAMP)),
    "timestamp_micros": _sql("BIGINT", TIMESTAMP, "make_timestamp({0})"),
}
FUNCTIONS = {name: function for names, function in _FUNCTIONS.items() for name in names.split()}
