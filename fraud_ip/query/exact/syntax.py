"""Spark SQL as a tree in which every call is still as it was written."""

import re
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.dialects.spark import Spark
from sqlglot.parsers.spark import SparkParser
from sqlglot.tokens import TokenType

from fraud_ip.errors import UsageError
from fraud_ip.query.exact.values import refusal

_ESCAPES = {
    "0": "\0",
    "b": "\b",
    "n": "\n",
    "r": "\r",
    "t": "\t",
    "Z": "\x1a",
    "%": r"\%",
    "_": r"\_",
}


class _Parser(SparkParser):
    """sqlglot's own would take other dialects' functions, and rename or drop arguments."""

    STRICT_CAST = True
    FUNCTIONS: ClassVar[Any] = {}
    FUNCTION_PARSERS: ClassVar[Any] = {
        name: SparkParser.FUNCTION_PARSERS[name] for name in ("CAST", "TRY_CAST", "EXTRACT")
    }
    NO_PAREN_FUNCTION_PARSERS: ClassVar[Any] = {
        "CASE": SparkParser.NO_PAREN_FUNCTION_PARSERS["CASE"]
    }


def parse(sql: str) -> exp.Expr:
    tokens = Spark().tokenize(sql)
    for token in tokens:
        if token.token_type == TokenType.STRING and sql[token.start] in "'\"":
            token.text = re.sub(
                r"(?s)\\(u[0-9a-fA-F]{4}|[0-7]{3}|.)", _unescaped, sql[token.start + 1 : token.end]
            )
    statements = [each for each in _Parser(dialect=Spark()).parse(tokens, sql) if each]
    if len(statements) != 1:
        raise UsageError("give one SQL statement")
    return statements[0]


def _unescaped(found: re.Match[str]) -> str:
    if len(found[1]) > 1 or found[1] == "U":
        raise refusal(f"the escape {found[0]}")
    return _ESCAPES.get(found[1], found[1])


def only(node: exp.Expr, *known: str) -> None:
    """Refuse a node with any other part, which would else be ignored."""
    if any(part and key not in known for key, part in node.args.items()):
        raise unknown(node)


def unknown(node: exp.Expr) -> UsageError:
    text = node.sql("spark")
    return refusal(text if len(text) <= 100 else f"{text[:100]}...")
