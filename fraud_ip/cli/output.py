"""Prints rows as a table, CSV or JSON lines. Log text stays text in each of them."""

import json
import sys
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import click

from fraud_ip.base.cells import Rows, cell, plain, write_csv
from fraud_ip.base.text import printable

if TYPE_CHECKING:
    from fraud_ip.query.engine import Result

_TABLE_CHARACTERS = 4 * 2**20  # with its padding

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "csv", "json"]),
    default="table",
    show_default=True,
    help="json is one object a line.",
)


def print_rows(columns: Sequence[str], rows: Rows, output_format: str) -> None:
    """Write rows to standard output. CSV and JSON are streamed, and a long table is paged."""
    {"table": _print_table, "csv": _print_csv, "json": _print_json}[output_format](columns, rows)


def print_result(result: "Result", output_format: str) -> None:
    """Write a query's rows to standard output."""
    from fraud_ip.query.rows import rows

    print_rows(result.columns, rows(result.batches), output_format)


def print_object(document: dict[str, Any]) -> None:
    print(json.dumps(document, default=plain))


def say(*lines: str) -> None:
    """Write lines that may hold log text."""
    for line in lines:
        click.echo(printable(line))


def _print_json(columns: Sequence[str], rows: Rows) -> None:
    for row in rows:
        print_object(dict(zip(columns, row, strict=True)))


def _print_csv(columns: Sequence[str], rows: Rows) -> None:
    write_csv(sys.stdout, columns, rows)


def _print_table(columns: Sequence[str], rows: Rows) -> None:
    for page in _pages(len(columns), rows):
        _print_page(columns, page)


def _pages(width: int, rows: Rows) -> Iterator[list[Sequence[Any]]]:
    """Rows for one table after another, since a table is laid out in memory."""
    page: list[Sequence[Any]] = []
    widest = [0] * width
    for row in rows:
        lengths = [len(cell(value)) + 3 for value in row]
        widest = list(map(max, widest, lengths))
        if page and sum(widest) * (len(page) + 1) > _TABLE_CHARACTERS:
            yield page
            page, widest = [], lengths
        page.append(row)
    yield page


def _print_page(columns: Sequence[str], listed: Sequence[Sequence[Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(columns):
        numeric = any(type(row[index]) in (int, float, Decimal) for row in listed)
        table.add_column(Text(cell(name)), justify="right" if numeric else "left", overflow="fold")
    for row in listed:
        table.add_row(*(Text(cell(value)) for value in row))
    Console(width=None if sys.stdout.isatty() else 1_000_000).print(table)
