"""Lists in CSV, as spreadsheets, databases and threat feeds export them.

Where more than one column could be meant, the list is refused rather than guessed at.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from fraud_ip.errors import UsageError
from fraud_ip.lists.readers.context import PLAIN, Context
from fraud_ip.lists.readers.csv.shape import Row, Shape, has_swallowed_rows, read_rows, runs_on
from fraud_ip.lists.readers.headings import (
    ADDRESS_HEADINGS,
    DOMAIN_HEADINGS,
    END_HEADINGS,
    FIRST_HEADINGS,
    HOST_HEADINGS,
    KIND_HEADINGS,
    LAST_HEADINGS,
    MASK_HEADINGS,
    SCORE_HEADINGS,
    heading,
    is_untold,
    without_family,
)
from fraud_ip.lists.readers.items import HUGE_LINE, Item, Items, batched, blocks
from fraud_ip.lists.readers.lines import looks_like_address
from fraud_ip.lists.readers.pairs import as_range, looks_like_mask, with_masks
from fraud_ip.lists.readers.records import (
    OTHER_KIND,
    Marking,
    RecordFields,
    asn_refusal,
    is_telling,
    typed_entries,
    unscoped,
)
from fraud_ip.lists.readers.scores import parse_score
from fraud_ip.lists.spec import Selection


@dataclass(frozen=True)
class _EntryColumns:
    """Where the entries are: one column, or one for each family; and what completes them."""

    entries: list[int]
    end: int | None = None
    masks: list[int] = field(default_factory=list)


def table_items(content: bytes, table: Shape, context: Context) -> Iterator[Items]:
    """The chosen cells of each row, with its score."""
    return batched(_items(content, table, context)) if table.sample else iter(())


def _items(content: bytes, table: Shape, context: Context) -> Iterator[Item]:
    selection, source = context.selection, context.source
    columns = _choose_entries(table, context)
    scored = None if selection.min_score is None else _choose_scores(table, selection, source)
    names = _names(table, context)
    fields, start = RecordFields(names, context), Marking(unmet=frozenset(context.where))
    first, mark = columns.entries[0], table.decimal_mark()
    is_value = first in table.value_columns()
    is_typed = bool(table.kind_columns()) and (is_value or is_untold(names[first]))
    is_simple = columns == _EntryColumns([first])
    previous = 0
    for number, row in read_rows(blocks(content), table.delimiter, source):
        if number > previous + 1 and has_swallowed_rows(row, table.delimiter):
            raise runs_on(source, previous + 1)
        previous = number
        cells = row if len(row) >= len(names) else row + [""] * len(names)
        text = cells[first].strip()
        if number <= table.headings_line or [text] == table.headings[first : first + 1]:
            continue
        if cells[0] == HUGE_LINE:
            yield HUGE_LINE, number, math.nan, PLAIN
            continue
        marking = fields.marking(cells, start)
        group = PLAIN if marking is start else marking.group(context)
        score = math.nan if scored is None else parse_score(cells[scored], mark)
        entry = unscoped(text) if ":" in text else text
        is_other = is_typed and fields.names_a_client(cells) is False
        if entry is None or (is_other and (is_value or not looks_like_address(entry))):
            yield "-", number, score, OTHER_KIND
        elif is_simple and entry:
            for one in typed_entries(entry) if is_typed else (entry,):
                yield one, number, score, group
        elif any(map(str.strip, row)):
            for one in list(filter(None, _joined(entry, cells, columns, names))) or [
                "(empty cell)"
            ]:
                yield one, number, score, group


def _joined(entry: str, cells: Row, columns: _EntryColumns, names: dict[int, str]) -> list[str]:
    if columns.end is not None:
        return [as_range(entry, cells[columns.end].strip(), names[columns.entries[0]])]
    entries = [entry, *(cells[n].strip() for n in columns.entries[1:])]
    return with_masks(list(filter(None, entries)), ((names[n], cells[n]) for n in columns.masks))


def _names(table: Shape, context: Context) -> dict[int, str]:
    """Each column's heading. One of verdicts is `action`, and one of types `type`, in any case."""
    width = max(map(len, [table.headings, *table.sample]))
    names = dict.fromkeys(range(width), "") | dict(enumerate(map(heading, table.headings)))
    for name, _ in context.selection.where:
        names[_named(table, "where", name, context.source)] = heading(name)
    for n in table.verdict_columns():
        if not is_telling(names[n], context):
            names[n] = "action"
    for n in set(table.kind_columns()) - set(table.headed(KIND_HEADINGS)):
        if names[n] not in context.where:
            names[n] = "type"
    return names


def _choose_entries(table: Shape, context: Context) -> _EntryColumns:
    selection, source = context.selection, context.source
    if selection.column:
        columns = [_named(table, "column", selection.column, source)]
        if selection.end_column:
            return _EntryColumns(columns, _named(table, "end_column", selection.end_column, source))
    elif table.likely_ranges():
        first, last = table.columns_of(looks_like_address)
        return _EntryColumns([first], last)
    else:
        columns = _likely_columns(table, context)
    masks = sorted(set(table.columns_of(looks_like_mask)) & set(table.headed(MASK_HEADINGS)))
    columns = [n for n in columns if n not in masks] or columns
    if len(columns) != 1 and not _are_families(table, columns):
        raise context.error(
            f"is refused: cannot tell which column is the list ({table.describe(columns)}); choose"
            " one with `column:` in the rules file, and the end of a range with `end_column:`"
        )
    addresses, firsts = table.columns_of(looks_like_address), table.headed(FIRST_HEADINGS)
    if firsts:
        ends = table.headed(LAST_HEADINGS) if columns[0] in firsts else []
    else:
        ends = [n for n in table.headed(END_HEADINGS) if n not in columns]
    if ends:
        return _EntryColumns(columns[:1], next((n for n in ends if n in addresses), ends[0]))
    return _EntryColumns(columns, None, [n for n in masks if n not in columns])


def _likely_columns(table: Shape, context: Context) -> list[int]:
    addresses = table.columns_of(looks_like_address)
    values, is_misp = table.value_columns(), "toids" in map(heading, table.headings)
    if values and (is_misp or set(addresses) <= set(values)):
        return values
    columns, headed = table.entry_columns(), table.headed(ADDRESS_HEADINGS)
    if table.asn_columns() and not addresses and not headed:
        raise asn_refusal(context)
    if table.headed(FIRST_HEADINGS) and (
        hosts := set(addresses) & set(table.headed(HOST_HEADINGS))
    ):
        columns = sorted(hosts)
    for known in (FIRST_HEADINGS, ADDRESS_HEADINGS, DOMAIN_HEADINGS):
        columns = sorted(set(columns) & set(table.headed(known))) or columns
    if len(columns) == 1:  # the other family's cells may all be empty in the sample
        twins = [n for n in headed if _are_families(table, [columns[0], n])]
        columns += [
            n for n in twins if not any(row[n:][:1] not in ([], [""]) for row in table.sample)
        ]
    return columns or headed or table.headed(DOMAIN_HEADINGS)


def _are_families(table: Shape, columns: list[int]) -> bool:
    """Whether these are two columns such as `IPv4` and `IPv6`."""
    names = [table.headings[n] for n in columns if n < len(table.headings)]
    is_pair = len(names) == len(columns) == 2 and ("6" in names[0]) != ("6" in names[1])
    return is_pair and without_family(names[0]) == without_family(names[1])


def _choose_scores(table: Shape, selection: Selection, source: str) -> int:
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


def _named(table: Shape, key: str, name: str, source: str) -> int:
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
