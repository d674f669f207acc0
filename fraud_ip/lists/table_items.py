"""Lists in CSV, as spreadsheets and databases export them.

The delimiter, the heading row (titles may stand above it) and the columns are found from the
first rows. Where more than one column could be meant, the list is refused rather than guessed at.
"""

import contextlib
import csv
import io
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from fraud_ip.errors import UsageError
from fraud_ip.lists.items import (
    ADDRESS_HEADINGS,
    BYTES_AT_ONCE,
    DOMAIN_HEADINGS,
    HUGE_LINE,
    SCORE_HEADINGS,
    Item,
    Items,
    batched,
    blocks,
    heading,
)
from fraud_ip.lists.lines import looks_like_address, looks_like_domain, tidy
from fraud_ip.lists.scores import decimal_marks, parse_score
from fraud_ip.lists.spec import Selection

_DELIMITERS = ",;\t|"
_SAMPLE_CHARACTERS = 2**16
_SAMPLE_ROWS = 200
_FIRST = re.compile(r"(ip|range|addr(ess)?)?(start|first|from|begin)(ip|addr(ess)?)?")
_LAST = re.compile(r"(ip|range|addr(ess)?)?(end|last|to)(ip|addr(ess)?)?")
_MASK = re.compile(r"subnet|(sub)?(net)?mask|prefix(len(gth)?)?|cidr")

_Row = list[str]


@dataclass(frozen=True)
class Table:
    """The shape of a table, from its first rows."""

    delimiter: str
    headings: _Row
    #: The line that the headings end on, or 0. The data follows it.
    headings_line: int
    sample: list[_Row]

    def columns_of(self, kind: Callable[[str], object]) -> list[int]:
        """The columns in which at least half of the filled cells are of a kind."""
        filled = Counter(n for row in self.sample for n, cell in enumerate(row) if cell)
        fitting = Counter(n for row in self.sample for n, cell in enumerate(row) if kind(cell))
        return sorted(n for n in fitting if 2 * fitting[n] >= filled[n])

    def entry_columns(self) -> list[int]:
        """The columns of addresses, which may have domains among them; else those of domains."""
        columns = self.columns_of(_looks_like_entry)
        cells = (cell for row in self.sample for cell in enumerate(row))
        with_addresses = {n for n, cell in cells if looks_like_address(cell)}
        return [n for n in columns if n in with_addresses] or columns

    def headed(self, known: re.Pattern[str]) -> list[int]:
        """The columns with a known heading."""
        return [n for n, name in enumerate(self.headings) if known.fullmatch(heading(name))]

    def wide_rows(self) -> int:
        """How many sampled rows have several cells, and an entry among them."""
        return sum(len(row) > 1 and any(map(_looks_like_entry, row)) for row in self.sample)

    def decimal_mark(self) -> str | None:
        """The mark that the sampled numbers agree on, if they show one."""
        marks = decimal_marks(cell for row in self.sample for cell in row)
        return marks.pop() if len(marks) == 1 else None

    def describe(self, columns: list[int]) -> str:
        names = dict(enumerate(self.headings))
        return ", ".join(names.get(n, "")[:40] or str(n + 1) for n in columns[:20])


def find_table(content: bytes, selection: Selection) -> Table | None:
    """The table in some text, or None where reading it line by line is right."""
    head = content[: 4 * _SAMPLE_CHARACTERS].decode(errors="ignore")[:_SAMPLE_CHARACTERS]
    tables = (_sample(head, mark, selection) for mark in _DELIMITERS)
    table = max(tables, key=lambda table: (table.wide_rows(), len(table.headings)))
    if selection.column or selection.score_column:
        return table
    if table.headings_line and any(_is_known(name, selection) for name in table.headings):
        return table
    if 2 * table.wide_rows() <= len(table.sample):
        return None
    if selection.min_score is not None and table.decimal_mark() == ",":
        return table
    has_headings = table.headings_line and len(table.headings) > 1
    return table if has_headings or 0 not in (table.entry_columns() or [0]) else None


def table_items(content: bytes, table: Table, selection: Selection, source: str) -> Iterator[Items]:
    """The chosen cell of each row, with its score."""
    if not table.sample:
        return iter(())
    column, joiner, partner = _choose_entries(table, selection, source)
    scored = None if selection.min_score is None else _choose_scores(table, selection, source)
    mark = table.decimal_mark()
    width = max(column, partner, scored or 0) + 1

    def items() -> Iterator[Item]:
        previous = 0
        for number, row in _rows(blocks(content), table.delimiter, source):
            if number > previous + 1 and _has_swallowed_rows(row, table.delimiter):
                raise _runs_on(source, previous + 1)
            previous = number
            cells = row if len(row) >= width else row + [""] * width
            text = HUGE_LINE if cells[0] == HUGE_LINE else cells[column].strip()
            if number <= table.headings_line or [text] == table.headings[column : column + 1]:
                continue
            if joiner and (second := cells[partner].strip(" /")):
                text += joiner + second
            if text or any(map(str.strip, row)):
                score = math.nan if scored is None else parse_score(cells[scored], mark)
                yield text or "(empty cell)", number, score

    return batched(items())


def _rows(text: Iterable[str], delimiter: str, source: str) -> Iterator[tuple[int, _Row]]:
    """Each row, with the number of its last line."""
    # `#,IP` heads a column of row numbers, and `#17,` is a ticket: neither is a comment.
    comment = re.compile(rf"\s*(#(?!\d*{re.escape(delimiter)})|//|sep=.$)")
    previous = row_length = 0

    def lines() -> Iterator[str]:
        nonlocal row_length
        for block in text:
            for line in io.StringIO(f"{block}\n"):
                if (row_length := row_length + len(line)) > 2 * BYTES_AT_ONCE:
                    raise _runs_on(source, previous + 1)  # quotes can join any number of lines
                yield "\n" if comment.match(line) else line

    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            previous, row_length = reader.line_num, 0
            yield previous, row
    except csv.Error:
        raise _runs_on(source, previous + 1) from None


def _runs_on(source: str, line: int) -> UsageError:
    return UsageError(f"{source}, line {line}: a cell runs on; is its closing quote missing?")


def _has_swallowed_rows(row: _Row, delimiter: str) -> bool:
    inner_rows = (line.split(delimiter) for cell in row for line in cell.split("\n")[1:])
    return any(
        len(cells) >= min(len(row), 2) and any(_looks_like_entry(tidy(cell)) for cell in cells)
        for cells in inner_rows
    )


def _sample(head: str, delimiter: str, selection: Selection) -> Table:
    rows: list[tuple[int, _Row]] = []
    with contextlib.suppress(UsageError):  # this may be the wrong delimiter, or no table at all
        filled = ((number, row) for number, row in _rows([head], delimiter, "") if any(row))
        for number, row in itertools.islice(filled, _SAMPLE_ROWS):
            rows.append((number, [tidy(cell) for cell in row]))

    def is_data(row: _Row) -> bool:
        return any(_looks_like_entry(cell) and not _is_known(cell, selection) for cell in row)

    above = itertools.takewhile(lambda row: not any(map(looks_like_address, row[1])), rows)
    known = [
        (number, row)
        for number, row in above
        if not is_data(row) and any(_is_known(cell, selection) for cell in row)
    ]
    titles = list(itertools.takewhile(lambda row: not is_data(row[1]), rows))
    if known:
        line, headings = max(known, key=lambda row: sum(map(bool, row[1])))
    elif 0 < len(titles) < len(rows) and not head.split("\n")[titles[-1][0] - 1].startswith("; "):
        line, headings = titles[-1]
    else:
        line, headings = 0, []
    sample = [row for number, row in rows if number > line]
    return Table(delimiter, headings or _commented_headings(head, delimiter, sample), line, sample)


def _commented_headings(head: str, delimiter: str, sample: list[_Row]) -> _Row:
    """Headings written as the last comment above the data that has as many cells as it."""
    comments = itertools.takewhile(lambda line: line[:1] in ("#", ""), head.split("\n"))
    for line in reversed(list(comments)):
        cells = line.lstrip("# ").split(delimiter)
        if sample and line.strip("# ") and len(cells) == len(sample[0]):
            return [tidy(cell) for cell in cells]
    return []


def _looks_like_entry(cell: str) -> bool:
    return looks_like_address(cell) or looks_like_domain(cell)


def _is_known(cell: str, selection: Selection) -> bool:
    name = heading(cell)
    if selection.column and not selection.column.isdecimal() and name == heading(selection.column):
        return True
    known = ADDRESS_HEADINGS.fullmatch(name) or DOMAIN_HEADINGS.fullmatch(name)
    return bool(known) and not cell.startswith((";", "!"))


def _choose_entries(table: Table, selection: Selection, source: str) -> tuple[int, str, int]:
    """The entries' column; and, where an entry spans two, what joins it to which other."""
    if selection.column:
        columns = [_named(table, "column", selection.column, source)]
    else:
        columns = table.entry_columns()
        for known in (_FIRST, ADDRESS_HEADINGS, DOMAIN_HEADINGS):
            columns = sorted(set(columns) & set(table.headed(known))) or columns
        columns = columns or table.headed(ADDRESS_HEADINGS) or table.headed(DOMAIN_HEADINGS)
    masks = set(table.columns_of(re.compile(r"/?\d{1,3}|255\.[\d.]+").fullmatch))
    masks &= set(table.headed(_MASK))
    columns = [n for n in columns if n not in masks] or columns
    if len(columns) != 1:
        raise UsageError(
            f"{source}: cannot tell which column is the list ({table.describe(columns)});"
            " choose one with `column:` in the rules file"
        )
    column = columns[0]
    if column in table.headed(_FIRST) and (last := table.headed(_LAST)):
        return column, "-", last[0]
    has_lengths = any("/" in row[column] for row in table.sample if len(row) > column)
    return (column, "/", min(masks)) if masks - {column} and not has_lengths else (column, "", 0)


def _choose_scores(table: Table, selection: Selection, source: str) -> int:
    if selection.score_column:
        return _named(table, "score_column", selection.score_column, source)
    numeric = table.columns_of(lambda cell: not math.isnan(parse_score(cell)))
    columns = table.headed(re.compile(".*score")) or table.headed(SCORE_HEADINGS)
    if not columns and len(table.sample[0]) == 2:
        columns = numeric
    if len(columns) != 1:
        raise UsageError(
            f"{source}: cannot tell which column min_score applies to (numbers are in:"
            f" {table.describe(numeric) or 'none'}); choose one with `score_column:`"
        )
    return columns[0]


def _named(table: Table, key: str, name: str, source: str) -> int:
    columns = [n for n, found in enumerate(table.headings) if heading(found) == heading(name)]
    if not columns and name.isdecimal() and 0 < int(name) <= max(map(len, table.sample)):
        return int(name) - 1
    if len(columns) != 1:
        every = list(range(len(table.headings or table.sample[0])))
        raise UsageError(
            f"{source} has {len(columns) or 'no'} columns named {name!r}; set `{key}:` to a number"
            f" from 1 or to one of: {table.describe(every)}"
        )
    return columns[0]
