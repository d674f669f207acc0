"""What a name in a query stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fraud_ip.errors import UsageError
from fraud_ip.query.exact.values import REMEDY, Value, refusal


class Relation(NamedTuple):
    """A query. In its SQL, the columns are called c0, c1 and so on."""

    sql: str
    columns: Sequence[Value]


@dataclass(frozen=True)
class Namespace:
    #: What `*` stands for, and by each table's name what `name.*` does.
    columns: Sequence[Value] = ()
    tables: Mapping[str, Sequence[Value]] = field(default_factory=dict)
    #: The SELECT's own columns, where they can be named.
    outputs: Sequence[Value] = ()
    prefers_outputs: bool = False
    #: The queries of WITH, and the scope around a subquery.
    named: Mapping[str, Relation] = field(default_factory=dict)
    outer: "Namespace | None" = None

    def find(self, name: str, table: str = "") -> Value:
        places = [self.columns, self.outputs][:: -1 if self.prefers_outputs else 1]
        for place in [self.tables.get(table.lower(), ())] if table else places:
            found = {value.sql: value for value in place if is_called(value, name)}
            if len(found) > 1:
                raise refusal(f"{name}, which is the name of several columns")
            if found:
                return Value(*found.popitem()[1][:2], name)
        if self.outer:
            return self.outer.find(name, table)
        known = ", ".join(dict.fromkeys(value.name for value in self.columns if value.name))
        name = f"{table}.{name}" if table else name
        raise UsageError(f"no column is named {name}; choose from {known or 'none'}, or {REMEDY}")


def is_called(value: Value, name: str) -> bool:
    return value.name is not None and value.name.lower() == name.lower()
