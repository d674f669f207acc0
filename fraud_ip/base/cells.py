"""Values as cells of a table, of CSV or of JSON. Log text stays text in each of them."""

import csv
import json
import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime, timezone
from decimal import Decimal
from typing import Any, TextIO

from fraud_ip.base.text import printable

Rows = Iterable[Sequence[Any]]
_SIGN = r"[=+\-@\uff1d\uff0b\uff0d\uff20]"  # East Asian Excel takes the wide ones too
_FORMULA = re.compile(rf"\s*{_SIGN}")
# Where the comma is the decimal mark, Excel starts a cell at each semicolon, inside our quotes too.
# The "; +http://" of a crawler's User-Agent is no formula.
_AFTER_SEMICOLON = re.compile(rf';(?! \+https?://)(?=[\s"]*{_SIGN})')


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
    text = _AFTER_SEMICOLON.sub(";'", cell(value))
    return f"'{text}" if isinstance(value, str) and _FORMULA.match(text) else text
