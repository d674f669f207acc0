"""Values as cells of a table, of CSV or of JSON. Log text stays text in each of them."""

import csv
import json
from collections.abc import Iterable, Sequence
from datetime import date, datetime, timezone
from decimal import Decimal
from typing import Any, TextIO

from fraud_ip.base.text import printable

Rows = Iterable[Sequence[Any]]
_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(file: TextIO, columns: Sequence[str], rows: Rows) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_csv_cell, columns))
    writer.writerows(map(_csv_cell, row) for row in rows)


def plain(value: Any) -> Any:
    """A value that JSON can hold. Times are UTC, as in the tables."""
    if isinstance(value, datetime):
        utc = value.astimezone(timezone.utc) if value.tzinfo else value
        return utc.replace(tzinfo=None).isoformat()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, bytes | bytearray):
        return value.hex()
    return float(value) if isinstance(value, Decimal) else str(value)


def cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool | list | dict):
        return json.dumps(value, default=plain)
    return printable(str(plain(value)))


def _csv_cell(value: Any) -> str:
    text = cell(value)
    is_formula = isinstance(value, str) and text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if is_formula else text
