"""The queries that are known to agree: their clauses, joins and sources."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

import sqlglot
from sqlglot import exp

from fraud_ip.errors import UsageError
from fraud_ip.query import dialect
from fraud_ip.query.exact.aggregates import AGGREGATES
from fraud_ip.query.exact.expressions import Expressions
from fraud_ip.query.exact.names import column_name
from fraud_ip.query.exact.namespace import Namespace, Relation, is_called
from fraud_ip.query.exact.syntax import only, parse, unknown
from fraud_ip.query.exact.values import (
    INTERVAL,
    REMEDY,
    Value,
    alike,
    cast,
    comparable,
    refusal,
    wider,
)
from fraud_ip.tables import layout
from fraud_ip.tables.definitions import DEFINITIONS

_ENDING = ("with_", "order", "limit", "offset")
_JOINS = r"(|INNER|CROSS|(LEFT|RIGHT|FULL)( OUTER)?|(LEFT )?(SEMI|ANTI))"


def translate(sql: str, database: str) -> dialect.Translated:
    statement = _Statement(database)
    try:
        rows = statement.query(parse(_as_query(sql, database)), Namespace())
    except (sqlglot.errors.SqlglotError, RecursionError) as error:
        raise UsageError(f"{dialect.unreadable(error)}; correct it, or {REMEDY}") from None
    names = [column.name for column in rows.columns if column.name is not None]
    if len(names) < len(rows.columns):
        place = [column.name for column in rows.columns].index(None) + 1
        raise refusal(f"the name of column {place}", "name it with AS, or ")
    if any(column.type == INTERVAL for column in rows.columns):
        raise refusal("a column of intervals")
    tables = [table for table in layout.TABLES if table in statement.tables]
    return dialect.Translated(rows.sql, tables, {}, set(), names)


def _as_query(sql: str, database: str) -> str:
    if not re.fullmatch(r"(?i)\s*show\s+tables[\s;]*", sql):
        return sql
    names = sorted([*layout.TABLES, *dialect.views()])
    rows = ", ".join(f"('{database.lower()}', '{name}', false)" for name in names)
    return f"SELECT * FROM VALUES {rows} AS shown(namespace, tableName, isTemporary)"


class _Statement:
    def __init__(self, database: str) -> None:
        self.tables: set[str] = set()
        self._database, self._numbers = database.lower(), itertools.count()

    def query(self, node: exp.Expr, outer: Namespace) -> Relation:
        scope, shared = (
            Namespace(named=outer.named, outer=outer if outer.columns or outer.outer else None),
            [],
        )
        if clause := node.args.get("with_"):
            only(clause, "expressions")
            for each in clause.expressions:
                only(each, "this", "alias")
                rows, name = self.query(each.this, scope), f"w{next(self._numbers)}"
                shared.append(f"{name} AS ({rows.sql})")
                found = Relation(f"FROM {name}", _renamed(rows.columns, each))
                scope = replace(scope, named={**scope.named, each.alias.lower(): found})
        if isinstance(node, exp.Subquery):
            only(node, "this", "alias")
            return self.query(node.this, outer)
        if isinstance(node, exp.Select):
            rows = self._select(node, scope)
        elif isinstance(node, exp.SetOperation):
            rows = self._combined(node, scope)
        else:
            raise unknown(node)
        return Relation(f"WITH {', '.join(shared)} " * bool(shared) + rows.sql, rows.columns)

    def _select(self, node: exp.Expr, scope: Namespace) -> Relation:
        only(
            node, "expressions", "distinct", "from_", "joins", "where", "group", "having", *_ENDING
        )
        clauses = []
        if source := node.args.get("from_"):
            sql, scope = self._joined(source.this, node.args.get("joins") or [], scope)
            clauses.append(f"FROM {sql}")
        if where := node.args.get("where"):
            clauses.append(f"WHERE {self._in(scope).condition(where.this)}")
        for each in node.expressions:
            scope = replace(scope, outputs=[*scope.outputs, *self._outputs(each, scope)])
        keys = []
        if group := node.args.get("group"):
            only(group, "expressions", "all")
            keys = [self._key(key, scope) for key in group.expressions]
            clauses.append(f"GROUP BY {', '.join(keys) or 'ALL'}")
        if having := node.args.get("having"):
            # Here a column that is grouped by hides an alias of its name.
            keys += (v.sql for n, v in enumerate(scope.outputs, 1) if str(n) in keys)
            outputs = [v for v in scope.columns if v.sql in keys and v.name]
            outputs += (
                v for v in scope.outputs if not any(is_called(v, str(o.name)) for o in outputs[:])
            )
            grouped = replace(scope, outputs=outputs, prefers_outputs=True)
            clauses.append(f"HAVING {self._in(grouped).condition(having.this)}")
        if distinct := node.args.get("distinct"):
            only(distinct)
        head = f"SELECT {'DISTINCT ' * bool(distinct)}{_listed(scope.outputs)}"
        return Relation(" ".join([head, *clauses, *self._ending(node, scope)]), scope.outputs)

    def _outputs(self, node: exp.Expr, scope: Namespace) -> Sequence[Value]:
        if isinstance(node, exp.Star):
            only(node)
            return scope.columns
        if isinstance(node, exp.Column) and node.is_star and node.table.lower() in scope.tables:
            only(node.this)
            return scope.tables[node.table.lower()]
        if isinstance(node, exp.Alias):
            return [self._in(scope)(node.this)._replace(name=node.alias)]
        return [self._in(scope)(node)._replace(name=column_name(node))]

    def _key(self, node: exp.Expr, scope: Namespace) -> str:
        """Of GROUP BY or ORDER BY, where a number is a column's place."""
        value = self._in(scope)(node)
        return str(value.literal) if isinstance(value.literal, int) else value.sql

    def _ending(self, node: exp.Expr, scope: Namespace) -> list[str]:
        clauses, scope = [], replace(scope, prefers_outputs=True)
        if order := node.args.get("order"):
            only(order, "expressions")
            keys = [(each, self._key(each.this, scope)) for each in order.expressions]
            known = {value.sql for value in scope.outputs}
            _refuse_hidden_columns(order, scope)
            if node.args.get("distinct") and not all(k in known or k.isdecimal() for _, k in keys):
                raise refusal("an ORDER BY of what DISTINCT leaves out")
            clauses.append(f"ORDER BY {', '.join(self._in(scope).ordering(*key) for key in keys)}")
        for word in ("limit", "offset"):
            if clause := node.args.get(word):
                only(clause, "expression")
                if not (clause.expression and clause.expression.is_int):
                    raise unknown(clause)
                clauses.append(f"{word} {self._in(scope)(clause.expression).sql}")
        return clauses

    def _combined(self, node: exp.Expr, scope: Namespace) -> Relation:
        only(node, "this", "expression", "distinct", *_ENDING)
        sides = [self._aliased(self.query(part, scope)) for part in (node.this, node.expression)]
        if len(sides[0].columns) != len(sides[1].columns):
            raise refusal(f"a {node.key.upper()} of unequal numbers of columns")
        kinds = [wider(a.type, b.type) for a, b in zip(*(s.columns for s in sides), strict=True)]
        selects = (f"SELECT {_listed([*map(cast, s.columns, kinds)])} FROM {s.sql}" for s in sides)
        sql = f" {node.key} {'ALL ' * (not node.args.get('distinct'))}".join(selects)
        columns = [cast(value, kind) for value, kind in zip(sides[0].columns, kinds, strict=True)]
        rows = self._aliased(Relation(sql, columns))
        ending = self._ending(node, replace(scope, outputs=rows.columns))
        return Relation(" ".join([f"SELECT * FROM {rows.sql}", *ending]), rows.columns)

    def _joined(
        self, first: exp.Expr, joins: list[exp.Expr], scope: Namespace
    ) -> tuple[str, Namespace]:
        around, (sql, columns) = scope, self._source(first, scope)
        scope = replace(scope, columns=columns, tables={first.alias_or_name.lower(): columns})
        for join in joins:
            only(join, "this", "side", "kind", "on", "using")
            kind = f"{join.text('side')} {join.text('kind')}".strip().upper()
            right, name = self._source(join.this, around), join.this.alias_or_name.lower()
            # A comma is read as CROSS, though it binds more loosely.
            is_unclear = kind.startswith(("RIGHT", "FULL")) and any(
                j.text("kind") == "CROSS" for j in joins
            )
            if not re.fullmatch(_JOINS, kind) or is_unclear or (name and name in scope.tables):
                raise unknown(join)
            tables = {**scope.tables, name: right.columns}
            both = replace(scope, columns=[*scope.columns, *right.columns], tables=tables)
            test = self._in(both).condition(join.args.get("on") or exp.true())
            if using := [each.name for each in join.args.get("using") or ()]:
                test, merged = _using(using, kind, scope.columns, right.columns)
                both = replace(both, columns=merged)
            if kind.endswith(("SEMI", "ANTI")):
                if using:
                    raise unknown(join)
                kind, both = kind[-4:], scope
            sql, scope = f"{sql} {kind.replace('CROSS', '')} JOIN {right.sql} ON {test}", both
        return sql, scope

    def _source(self, node: exp.Expr, scope: Namespace) -> Relation:
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            only(node, "this", "db", "alias")
            rows = self._table(node.db.lower(), node.name.lower(), scope)
        elif isinstance(node, exp.Values):
            only(node, "expressions", "alias")
            given = [[*map(self._in(Namespace()), row.expressions)] for row in node.expressions]
            if len({*map(len, given)}) != 1:
                raise unknown(node)
            columns = [alike(column) for column in zip(*given, strict=True)]
            listed = ", ".join(
                f"({', '.join(v.sql for v in row)})" for row in zip(*columns, strict=True)
            )
            named = [Value(f"col{n}", c[0].type, f"col{n + 1}") for n, c in enumerate(columns)]
            rows = Relation(f"SELECT {_listed(named)} FROM (VALUES {listed})", named)
        else:
            rows = self.query(node, scope)
        return self._aliased(Relation(rows.sql, _renamed(rows.columns, node)))

    def _table(self, database: str, name: str, scope: Namespace) -> Relation:
        if not database and name in scope.named:
            return scope.named[name]
        if database in ("", self._database) and name in dialect.views():
            return self.query(parse(dialect.views()[name]), Namespace())
        if database not in ("", self._database) or name not in DEFINITIONS:
            known = ", ".join([*layout.TABLES, *dialect.views()])
            raise refusal(f"{f'{database}.' * bool(database)}{name}, which is none of {known}")
        self.tables.add(name)
        stored = (*DEFINITIONS[name].columns, *DEFINITIONS[name].partitioned_by)
        columns = [Value(f'"{column.name}"', column.type, column.name) for column in stored]
        return Relation(f"SELECT {_listed(columns)} FROM {name}", columns)

    def _aliased(self, rows: Relation) -> Relation:
        """As it follows FROM, under a name that nothing else has."""
        alias = f"t{next(self._numbers)}"
        columns = [Value(f"{alias}.c{n}", v.type, v.name) for n, v in enumerate(rows.columns)]
        return Relation(f"({rows.sql}) AS {alias}", columns)

    def _in(self, scope: Namespace) -> Expressions:
        return Expressions(scope, self.query)


def _refuse_hidden_columns(order: exp.Expr, scope: Namespace) -> None:
    """In ORDER BY, Spark cannot aggregate a column that an alias hides."""
    calls = (c for c in order.find_all(exp.Anonymous) if c.name.lower() in AGGREGATES)
    for column in (column for call in calls for column in call.find_all(exp.Column)):
        named = {v.sql for v in (*scope.columns, *scope.outputs) if is_called(v, column.name)}
        if len(named) > 1 and not column.table:
            raise refusal(f"{column.name} in ORDER BY, which is both a column and an alias")


def _listed(columns: Sequence[Value]) -> str:
    return ", ".join(f"{value.sql} AS c{n}" for n, value in enumerate(columns))


def _renamed(columns: Sequence[Value], node: exp.Expr) -> Sequence[Value]:
    if not (names := node.alias_column_names):
        return columns
    if len(names) != len(columns):
        raise unknown(node)
    return [value._replace(name=name) for value, name in zip(columns, names, strict=True)]


def _using(
    names: list[str], kind: str, left: Sequence[Value], right: Sequence[Value]
) -> tuple[str, list[Value]]:
    """The condition, and the columns, of which the shared ones come first."""
    tests, shared = [], []
    for name in names:
        one, other = (Namespace(side).find(name) for side in (left, right))
        tests.append(" = ".join(value.sql for value in comparable([one, other])))
        if kind.startswith("FULL"):
            one, other = alike([one, other])
            one = one._replace(sql=f"coalesce({one.sql}, {other.sql})")
        shared.append(other if kind.startswith("RIGHT") else one)
    rest = (v for v in (*left, *right) if not any(is_called(v, name) for name in names))
    return " AND ".join(tests), [*shared, *rest]
