"""What Spark calls a column that has no AS."""

import re

from sqlglot import exp

from fraud_ip.query.exact.expressions import SIGNS, constant, sql_type

_INFIX = SIGNS | {
    "eq": "=",
    "lt": "<",
    "lte": "<=",
    "gt": ">",
    "gte": ">=",
    "and": "AND",
    "or": "OR",
}
_FORMAT = "yyyy-MM-dd HH:mm:ss"
#: By a function and the number of its arguments, the one that Spark adds.
_ADDED = {
    ("round", 1): "0",
    ("percentile", 2): "1",
    ("regexp_extract", 2): "1",
    ("regexp_replace", 3): "1",
    ("split", 2): "-1",
    ("locate", 2): "1",
    ("replace", 2): "",
    ("sort_array", 1): "true",
    **{(name, 2): " " for name in ("lpad", "rpad")},
    **{(name, 2): "2147483647" for name in ("substring", "substr")},
    **{(name, 1): _FORMAT for name in ("unix_timestamp", "to_unix_timestamp", "from_unixtime")},
}
_IRREGULAR = re.compile(
    "int|bigint|double|string|date|timestamp|timestampdiff|mod|isnull|isnotnull|rlike|regexp_like"
    "|floor|ceil|pow|power|sqrt|log10"
)


class _UnknownNameError(Exception):
    pass


def column_name(node: exp.Expr) -> str | None:
    if isinstance(node, exp.Cast) and isinstance(node.this, exp.Column):
        return node.this.name
    try:
        return _name(node)
    except _UnknownNameError:
        return None


def _name(node: exp.Expr) -> str:
    if sign := _INFIX.get(node.key):
        return f"({_name(node.this)} {sign} {_name(node.expression)})"
    match node:
        case exp.Column():
            return node.name
        case exp.Paren():
            return _name(node.this)
        case exp.Literal() | exp.Boolean() | exp.Null() if (
            name := constant(node).name
        ) is not None:
            return name
        case exp.Neg() if node.this.is_int:
            return str(-int(node.this.name))
        case exp.NEQ():
            return f"(NOT ({_name(node.this)} = {_name(node.expression)}))"
        case exp.Is(expression=exp.Null()):
            return f"({_name(node.this)} IS NULL)"
        case exp.Not(this=exp.Is(expression=exp.Null())):
            return f"({_name(node.this.this)} IS NOT NULL)"
        case exp.In() if node.expressions:
            return f"({_name(node.this)} IN ({_listed(node.expressions)}))"
        case exp.Like() if not node.args.get("negate"):
            return f"{_name(node.this)} LIKE {_name(node.expression)}"
        case exp.DPipe():
            return f"concat({_listed([node.this, node.expression])})"
        case exp.Cast() if isinstance(node.this, exp.Column):
            verb = "TRY_CAST" if isinstance(node, exp.TryCast) else "CAST"
            return f"{verb}({_name(node.this)} AS {sql_type(node.to)})"
        case exp.Case(this=None):
            parts = [f"WHEN {_name(b.this)} THEN {_name(b.args['true'])}" for b in node.args["ifs"]]
            parts += [f"ELSE {_name(default)}"] if (default := node.args.get("default")) else []
            return f"CASE {' '.join(parts)} END"
        case exp.Star():
            return "1"
        case exp.Distinct():
            return f"DISTINCT {_listed(node.expressions)}"
        case exp.Anonymous() if node.expressions and not _IRREGULAR.fullmatch(node.name.lower()):
            function, given = node.name.lower(), _listed(node.expressions)
            if (added := _ADDED.get((function, len(node.expressions)))) is not None:
                given += f", {added}"
            return f"(IF({given}))" if function == "if" else f"{function}({given})"
    raise _UnknownNameError


def _listed(nodes: list[exp.Expr]) -> str:
    return ", ".join(map(_name, nodes))
