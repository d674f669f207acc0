"""The expressions that are known to agree."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from sqlglot import exp

from fraud_ip.query.exact import patterns
from fraud_ip.query.exact.aggregates import AGGREGATES, aggregate
from fraud_ip.query.exact.arithmetic import calculate
from fraud_ip.query.exact.functions import call, item, passed
from fraud_ip.query.exact.namespace import Namespace, Relation
from fraud_ip.query.exact.syntax import only, unknown
from fraud_ip.query.exact.values import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    INT,
    INTERVAL,
    MOST_DIGITS,
    NULL,
    STRING,
    TIMESTAMP,
    Value,
    alike,
    cast,
    comparable,
    decimal,
    is_number,
    literal_text,
    quoted,
    refusal,
)

_LONGEST_SQL = 2**20  # a rule may repeat its arguments, so nesting multiplies the length
SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "mod": "%", "intdiv": "div"}
_COMPARISONS = {"eq": "=", "neq": "<>", "lt": "<", "lte": "<=", "gt": ">", "gte": ">="}
_COMPARISONS |= {"nullsafeeq": "IS NOT DISTINCT FROM", "nullsafeneq": "IS DISTINCT FROM"}
_TYPES = {"TEXT": STRING, "TIMESTAMPTZ": TIMESTAMP} | {
    k: k for k in (INT, BIGINT, DOUBLE, BOOLEAN, DATE)
}


@dataclass(frozen=True)
class Expressions:
    scope: Namespace
    subquery: Callable[[exp.Expr, Namespace], Relation]

    def __call__(self, node: exp.Expr) -> Value:
        value = self._operator(node) if isinstance(node, exp.Binary) else self._term(node)
        if len(value.sql) > _LONGEST_SQL:
            raise refusal("so deep an expression")
        return value

    def condition(self, node: exp.Expr) -> str:
        return passed(self(node), BOOLEAN).sql

    def ordering(self, node: exp.Expr, key: str | None = None) -> str:
        only(node, "this", "desc", "nulls_first")
        direction = "DESC" if node.args.get("desc") else "ASC"
        nulls = "FIRST" if node.args.get("nulls_first") else "LAST"
        return f"{key or self(node.this).sql} {direction} NULLS {nulls}"

    def _term(self, node: exp.Expr) -> Value:
        match node:
            case exp.Column(this=exp.Identifier()):
                only(node, "this", "table")
                return self.scope.find(node.name, node.table)
            case exp.Literal() | exp.RawString() | exp.Boolean() | exp.Null():
                return constant(node)
            case exp.Paren():
                return self(node.this)
            case exp.Neg() if is_number((value := self(node.this)).type):
                if isinstance(value.literal, int):
                    return _integer(-value.literal)
                return Value(f"(- {value.sql})", value.type)
            case exp.Not():
                return Value(f"(NOT {self.condition(node.this)})", BOOLEAN)
            case exp.Between():
                only(node, "this", "low", "high")
                value, low, high = (self(node.args[part]) for part in ("this", "low", "high"))
                return Value(
                    f"({_compared(value, '>=', low)} AND {_compared(value, '<=', high)})", BOOLEAN
                )
            case exp.In():
                return self._in(node)
            case exp.Exists():
                return Value(f"EXISTS ({self.subquery(node.this, self.scope).sql})", BOOLEAN)
            case exp.Subquery():
                return self._single(node)
            case exp.Case():
                return self._case(node)
            case exp.Cast():
                only(node, "this", "to", "safe")
                is_lenient = isinstance(node, exp.TryCast)
                return Value(*cast(self(node.this), sql_type(node.to), or_null=is_lenient)[:2])
            case exp.Interval():
                return _interval(node)
            case exp.Bracket(expressions=[index]):
                return item(self(node.this), self(index), first=0)
            case exp.Extract():
                return call("date_part", [_text(node.name), self(node.expression)])
            case exp.CurrentDate(this=None) | exp.CurrentTimestamp(this=None):
                return call(node.key.replace("current", "current_"), [])
            case exp.Anonymous() | exp.Filter() | exp.Window():
                return self._call(node)
        raise unknown(node)

    def _operator(self, node: exp.Expr) -> Value:
        if isinstance(node, exp.Like | exp.ILike | exp.Escape):
            return self._like(node)
        only(node, "this", "expression", "safe")
        left, right = self(node.this), self(node.expression)
        if sign := SIGNS.get(node.key):
            return calculate(sign, left, right)
        if sign := _COMPARISONS.get(node.key):
            return Value(_compared(left, sign, right), BOOLEAN)
        match node:
            case exp.And() | exp.Or():
                both = (passed(value, BOOLEAN).sql for value in (left, right))
                return Value(f"({f' {node.key} '.join(both)})", BOOLEAN)
            case exp.Is() if right.type in (NULL, left.type):
                return Value(f"({left.sql} IS NOT DISTINCT FROM {right.sql})", BOOLEAN)
            case exp.DPipe() if not isinstance(node.expression, exp.Add | exp.Sub):
                return call("concat", [left, right])
            case exp.RegexpLike():
                return call("rlike", [left, right])
        raise unknown(node)

    def _like(self, node: exp.Expr) -> Value:
        escape = "\\"
        if isinstance(node, exp.Escape):
            node, escape = node.this, literal_text(self(node.expression), "an ESCAPE")
        if not isinstance(node, exp.Like | exp.ILike) or escape.isalpha():
            raise unknown(node)
        only(node, "this", "expression", "negate")
        text, pattern = (passed(self(part), STRING) for part in (node.this, node.expression))
        if isinstance(node, exp.ILike):
            text, pattern = patterns.lower(text), pattern._replace(sql=patterns.lower(pattern).sql)
        sql = patterns.like(text, pattern, escape).sql
        return Value(f"(NOT {sql})" if node.args.get("negate") else sql, BOOLEAN)

    def _in(self, node: exp.Expr) -> Value:
        only(node, "this", "expressions", "query")
        if query := node.args.get("query"):
            rows = self._single(query)
            return Value(f"({alike([self(node.this), rows])[0].sql} IN {rows.sql})", BOOLEAN)
        first, *rest = (
            value.sql for value in comparable([*map(self, [node.this, *node.expressions])])
        )
        return Value(f"({first} IN ({', '.join(rest)}))", BOOLEAN)

    def _single(self, node: exp.Expr) -> Value:
        rows = self.subquery(node, self.scope)
        if len(rows.columns) != 1:
            raise unknown(node)
        return Value(f"({rows.sql})", rows.columns[0].type)

    def _case(self, node: exp.Expr) -> Value:
        branches = node.args["ifs"]
        tests = [
            _compared(self(node.this), "=", self(b.this)) if node.this else self.condition(b.this)
            for b in branches
        ]
        results = [*(b.args["true"] for b in branches), node.args.get("default") or exp.Null()]
        *values, default = alike([*map(self, results)])
        whens = (f"WHEN {test} THEN {value.sql}" for test, value in zip(tests, values, strict=True))
        return Value(f"CASE {' '.join(whens)} ELSE {default.sql} END", default.type)

    def _call(self, node: exp.Expr) -> Value:
        clauses, inner = "", self
        if isinstance(node, exp.Window):
            inner = replace(self, scope=replace(self.scope, outputs=()))
            clauses, node = f" OVER ({inner._window(node)})", node.this
        elif isinstance(node, exp.Filter) or node.name.lower() in AGGREGATES:
            inner = replace(self, scope=replace(self.scope, prefers_outputs=False))
        if isinstance(node, exp.Filter):
            clauses = f" FILTER (WHERE {inner.condition(node.expression.this)}){clauses}"
            node = node.this
        name, given = node.name.lower(), node.expressions
        if not isinstance(node, exp.Anonymous) or (clauses and name not in AGGREGATES):
            raise unknown(node)
        match name, given:
            case "count", [exp.Star()]:
                return Value(f"count(*){clauses}", BIGINT)
            case "timestampdiff", [exp.Column() as unit, *rest]:
                given = [exp.Literal.string(unit.name), *rest]
        is_distinct = name in AGGREGATES and len(given) == 1 and isinstance(given[0], exp.Distinct)
        arguments = [*map(inner, given[0].expressions if is_distinct else given)]
        if name in AGGREGATES:
            return aggregate(name, arguments, is_distinct, clauses)
        return Value(*call(name, arguments)[:2])

    def _window(self, node: exp.Expr) -> str:
        only(node, "this", "partition_by", "order", "spec", "over")
        parts = []
        if keys := node.args.get("partition_by"):
            parts.append(f"PARTITION BY {', '.join(self(key).sql for key in keys)}")
        if order := node.args.get("order"):
            parts.append(f"ORDER BY {', '.join(map(self.ordering, order.expressions))}")
        if frame := node.args.get("spec"):
            only(frame, "kind", "start", "start_side", "end", "end_side")
            start, end = (self._bound(frame, side) for side in ("start", "end"))
            parts.append(f"{frame.args['kind']} BETWEEN {start} AND {end}")
        return " ".join(parts)

    def _bound(self, frame: exp.Expr, side: str) -> str:
        bound = frame.args.get(side) or "CURRENT ROW"
        if isinstance(bound, exp.Expr) and (bound.is_int or isinstance(bound, exp.Interval)):
            bound = self(bound).sql
        if not isinstance(bound, str):
            raise unknown(frame)
        return f"{bound} {frame.args.get(f'{side}_side') or ''}"


def _compared(left: Value, sign: str, right: Value) -> str:
    left, right = comparable([left, right])
    return f"({left.sql} {sign} {right.sql})"


def constant(node: exp.Expr) -> Value:
    if isinstance(node, exp.Null):
        return Value("NULL", NULL, "NULL")
    if isinstance(node, exp.Boolean):
        return Value(word := str(node.this).lower(), BOOLEAN, word)
    if node.is_string or isinstance(node, exp.RawString):
        return _text(node.name)
    if re.fullmatch(r"\d{1,18}", node.name):
        return _integer(int(node.name))
    if re.fullmatch(r"\d*\.\d+", node.name) and len(node.name) < MOST_DIGITS:
        whole, _, places = node.name.partition(".")
        kind = decimal(max(len((whole + places).lstrip("0")), len(places)), len(places))
        return Value(f"CAST({node.name} AS {kind})", kind, f"{int(whole or 0)}.{places}")
    if re.fullmatch(r"[\d.]+[eE][+-]?\d\d?", node.name):
        return Value(f"CAST('{node.name}' AS DOUBLE)", DOUBLE)
    raise unknown(node)


def _text(text: str) -> Value:
    return Value(f"CAST({quoted(text)} AS STRING)", STRING, text, text)


def _integer(number: int) -> Value:
    kind = INT if -(2**31) <= number < 2**31 else BIGINT
    return Value(f"CAST({number} AS {kind})", kind, str(number), number)


def _interval(node: exp.Expr) -> Value:
    """Its literal is set if it is of whole days, and so leaves a date a date."""
    count, unit = node.name, node.text("unit").lower().removesuffix("s")
    is_whole = unit in ("year", "month", "week", "day")
    if not re.fullmatch(r"-?\d+", count) or not (is_whole or unit in ("hour", "minute", "second")):
        raise unknown(node)
    if not isinstance(node.this, exp.Literal):
        raise unknown(node)
    return Value(f"INTERVAL '{count} {unit}'", INTERVAL, literal=int(count) if is_whole else None)


def sql_type(node: exp.Expr) -> str:
    sizes = [int(size.name) for size in node.expressions if size.name.isdecimal()]
    if node.this.name == "DECIMAL":
        precision, scale, *_ = *(sizes or [10]), 0
        if scale <= precision <= MOST_DIGITS:
            return decimal(precision, scale)
    if node.this.name not in _TYPES or node.expressions:
        raise unknown(node)
    return _TYPES[node.this.name]
