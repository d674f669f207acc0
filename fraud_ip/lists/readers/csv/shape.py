"""The shape of a table, from its first rows: its delimiter, its headings and its kinds of column.

Titles may stand above the headings.
"""

import contextlib
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from fraud_ip.errors import UsageError
from fraud_ip.lists.readers.context import Context
from fraud_ip.lists.readers.headings import (
    ADDRESS_HEADINGS,
    ASN_HEADINGS,
    DOMAIN_HEADINGS,
    KIND_HEADINGS,
    VALUE_HEADINGS,
    heading,
)
from fraud_ip.lists.readers.items import BYTES_AT_ONCE
from fraud_ip.lists.readers.lines import looks_like_address, looks_like_asn, looks_like_domain, tidy
from fraud_ip.lists.readers.meaning import is_plain_verdict
from fraud_ip.lists.readers.pairs import are_likely_ranges, are_network_ends
from fraud_ip.lists.readers.records import is_client_kind, is_other_kind, unscoped
from fraud_ip.lists.readers.scores import decimal_marks
from fraud_ip.lists.spec import Selection

_DELIMITERS = ",;\t|"
_SAMPLE_CHARACTERS = 2**16
_SAMPLE_ROWS = 200
#: In ipfilter's lists, this says whether the range before it is filtered or let through.
_LEVEL = re.compile(r"[012]\d\d")

Row = list[str]


@dataclass(frozen=True)
class Shape:
    """The shape of a table, from its first rows."""

    delimiter: str
    headings: Row
    #: The line that the headings end on, or 0. The data follows it.
    headings_line: int
    sample: list[Row]
    #: Whether its headings or the rules show that it is a table, and not a server's rules.
    is_certain: bool = False

    def columns_of(self, kind: Callable[[str], object]) -> list[int]:
        """The columns in which at least half of the filled cells are of a kind."""
        filled = Counter(n for row in self.sample for n, cell in enumerate(row) if cell)
        fitting = Counter(n for row in self.sample for n, cell in enumerate(row) if kind(cell))
        return sorted(n for n in fitting if 2 * fitting[n] >= filled[n])

    def entry_columns(self) -> list[int]:
        """The columns of addresses, which may have domains among them; else those of domains."""
        columns = self.columns_of(_looks_like_entry)
        cells = (cell for row in self.sample for cell in enumerate(row))
        with_addresses = {n for n, cell in cells if _looks_like_address(cell)}
        return [n for n in columns if n in with_addresses] or columns

    def headed(self, known: re.Pattern[str]) -> list[int]:
        """The columns with a known heading."""
        return [n for n, name in enumerate(self.headings) if known.fullmatch(heading(name))]

    def value_columns(self) -> list[int]:
        """The columns whose cells are of the kind that another column gives."""
        return self.headed(VALUE_HEADINGS) if self.headed(KIND_HEADINGS) else []

    def verdict_columns(self) -> list[int]:
        """The columns of words such as `allow` and `deny`."""
        return self._columns_with(is_plain_verdict)

    def kind_columns(self) -> list[int]:
        """The columns of types such as `ip-src` and `filename`."""
        typed = self.columns_of(lambda cell: is_client_kind(cell) or is_other_kind(cell))
        return self.headed(KIND_HEADINGS) or [
            n for n in typed if n in self._columns_with(is_client_kind)
        ]

    def asn_columns(self) -> list[int]:
        return self.headed(ASN_HEADINGS) or self.columns_of(looks_like_asn)

    def likely_ranges(self) -> list[tuple[str, str]]:
        """With no headings, the cells of two neighbouring address columns that may be ranges."""
        columns = self.columns_of(looks_like_address)
        if sum(map(bool, self.headings)) > 1 or len(columns) != 2 or columns[1] - columns[0] != 1:
            return []
        if columns[1] + 1 in self.columns_of(_LEVEL.fullmatch):
            return []
        rows = ([*row[columns[0] :], "", ""] for row in self.sample)
        pairs = [(row[0], row[1]) for row in rows if row[0]]
        return pairs if are_likely_ranges(pairs) else []

    def wide_rows(self) -> int:
        """How many sampled rows have several cells, and an entry among them."""
        return sum(len(row) > 1 and any(map(_looks_like_entry, row)) for row in self.sample)

    def decimal_mark(self) -> str | None:
        """The mark that the sampled numbers agree on, if they show one."""
        marks = decimal_marks(cell for row in self.sample for cell in row)
        return marks.pop() if len(marks) == 1 else None

    def _columns_with(self, kind: Callable[[str], object]) -> list[int]:
        return sorted({n for row in self.sample for n, cell in enumerate(row) if kind(cell)})

    def describe(self, columns: list[int]) -> str:
        names = dict(enumerate(self.headings))
        return ", ".join(names.get(n, "")[:40] or str(n + 1) for n in columns[:20])


def find_table(content: bytes, context: Context) -> Shape | None:
    """The table in some text, or None where reading it line by line is right."""
    selection = context.selection
    head = content[: 4 * _SAMPLE_CHARACTERS].decode(errors="ignore")[:_SAMPLE_CHARACTERS]
    tables = (_sample(head, mark, selection) for mark in _DELIMITERS)
    table = max(tables, key=lambda table: (table.wide_rows(), len(table.headings)))
    if selection.column or selection.score_column or table.value_columns():
        return replace(table, is_certain=True)
    if table.headings_line and _are_headings(table.headings, selection):
        return replace(table, is_certain=sum(map(bool, table.headings)) > 1)
    if 2 * table.wide_rows() <= len(table.sample):
        return None
    if selection.min_score is not None and table.decimal_mark() == ",":
        return table
    has_headings = (table.headings_line or context.where) and len(table.headings) > 1
    if table.verdict_columns() or table.kind_columns() or context.where.keys() - {"set"}:
        return replace(table, is_certain=bool(has_headings))
    if _has_ranges(table, context):
        return table
    return table if has_headings or 0 not in (table.entry_columns() or [0]) else None


def _has_ranges(table: Shape, context: Context) -> bool:
    """Two addresses alone on each line are two entries, unless some pair spans a network."""
    if not (pairs := table.likely_ranges()) or context.selection.min_score is not None:
        return False
    is_labelled = any(sum(map(bool, row)) > 2 for row in table.sample)
    if is_labelled or any(are_network_ends(*pair) for pair in pairs):
        return True
    if len(pairs) > 1:
        context.warnings.append(
            "read two addresses from each line; if they are the ends of a range, set `column: 1`"
            " and `end_column: 2` in the rules file"
        )
    return False


def read_rows(text: Iterable[str], delimiter: str, source: str) -> Iterator[tuple[int, Row]]:
    """Each row, with the number of its last line."""
    # `#,IP` heads a column of row numbers, and `#17,` is a ticket: neither is a comment.
    comment = re.compile(rf"\s*(#(?!\d*{re.escape(delimiter)})|//|sep=.$)")
    previous = row_length = 0

    def lines() -> Iterator[str]:
        nonlocal row_length
        for block in text:
            for line in io.StringIO(f"{block}\n"):
                if (row_length := row_length + len(line)) > 2 * BYTES_AT_ONCE:
                    raise runs_on(source, previous + 1)  # quotes can join any number of lines
                yield "\n" if comment.match(line) else line

    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            previous, row_length = reader.line_num, 0
            yield previous, row
    except csv.Error:
        raise runs_on(source, previous + 1) from None


def runs_on(source: str, line: int) -> UsageError:
    return UsageError(f"{source}, line {line}: a cell runs on; is its closing quote missing?")


def has_swallowed_rows(row: Row, delimiter: str) -> bool:
    inner_rows = (line.split(delimiter) for cell in row for line in cell.split("\n")[1:])
    return any(
        len(cells) >= min(len(row), 2) and any(_looks_like_entry(tidy(cell)) for cell in cells)
        for cells in inner_rows
    )


def _sample(head: str, delimiter: str, selection: Selection) -> Shape:
    rows: list[tuple[int, Row]] = []
    with contextlib.suppress(UsageError):  # this may be the wrong delimiter, or no table at all
        filled = ((number, row) for number, row in read_rows([head], delimiter, "") if any(row))
        for number, row in itertools.islice(filled, _SAMPLE_ROWS):
            rows.append((number, [tidy(cell) for cell in row]))

    def is_data(row: Row) -> bool:
        return any(_looks_like_entry(cell) and not _is_known(cell, selection) for cell in row)

    above = itertools.takewhile(lambda row: not any(map(_looks_like_address, row[1])), rows)
    known = [
        (number, row) for number, row in above if not is_data(row) and _are_headings(row, selection)
    ]
    titles = list(itertools.takewhile(lambda row: not is_data(row[1]), rows))
    commented = _commented_headings(head, delimiter, [row for _, row in rows])
    if known:
        line, headings = max(known, key=lambda row: sum(map(bool, row[1])))
    elif _are_typed(commented):  # its first rows may hold hashes, and so look like titles
        line, headings = 0, commented
    elif 0 < len(titles) < len(rows) and not head.split("\n")[titles[-1][0] - 1].startswith("; "):
        line, headings = titles[-1]
    else:
        line, headings = 0, []
    sample = [row for number, row in rows if number > line]
    return Shape(delimiter, headings or _commented_headings(head, delimiter, sample), line, sample)


def _commented_headings(head: str, delimiter: str, sample: list[Row]) -> Row:
    """Headings written as the last comment above the data that has as many cells as it."""
    comments = itertools.takewhile(lambda line: line[:1] in ("#", ""), head.split("\n"))
    for line in reversed(list(comments)):
        cells = line.lstrip("# ").split(delimiter)
        if sample and line.strip("# ") and len(cells) == len(sample[0]):
            return [tidy(cell) for cell in cells]
    return []


def _looks_like_entry(cell: str) -> bool:
    return _looks_like_address(cell) or looks_like_domain(cell)


def _looks_like_address(cell: str) -> bool:
    return looks_like_address(unscoped(cell) or "")


def _are_headings(row: Row, selection: Selection) -> bool:
    has_asn = any(ASN_HEADINGS.fullmatch(heading(cell)) for cell in row)
    return has_asn or _are_typed(row) or any(_is_known(cell, selection) for cell in row)


def _are_typed(row: Row) -> bool:
    names = [heading(cell) for cell in row]
    return any(map(KIND_HEADINGS.fullmatch, names)) and any(map(VALUE_HEADINGS.fullmatch, names))


def _is_known(cell: str, selection: Selection) -> bool:
    name = heading(cell)
    if selection.column and not selection.column.isdecimal() and name == heading(selection.column):
        return True
    known = ADDRESS_HEADINGS.fullmatch(name) or DOMAIN_HEADINGS.fullmatch(name)
    return bool(known) and not cell.startswith((";", "!"))
