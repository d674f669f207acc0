"""Reads a list in any of its forms, and decides whether it is fit for use."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from fraud_ip.errors import UsageError
from fraud_ip.lists import limits
from fraud_ip.lists.entries import Entries, parse_entries
from fraud_ip.lists.readers.context import Context
from fraud_ip.lists.readers.csv.items import table_items
from fraud_ip.lists.readers.csv.shape import find_table
from fraud_ip.lists.readers.items import Items, line_items
from fraud_ip.lists.readers.json.items import as_json, json_items
from fraud_ip.lists.readers.lines import find_words, is_one_word
from fraud_ip.lists.readers.servers.reading import find_dialects, server_items
from fraud_ip.lists.readers.tally import Gatherer
from fraud_ip.lists.readers.unpacking import unpack
from fraud_ip.lists.spec import Action, Selection

log = logging.getLogger(__name__)

#: With this many bad lines, and more bad than good, the rest is not worth reading.
_HOPELESS = 50_000


@dataclass(frozen=True)
class Reading:
    """A list's entries, and a warning of skipped lines and other doubts, if there are any."""

    entries: Entries
    skipped: str | None = None
    #: How many of the file's entries are exceptions, or are left out for what it says of them.
    unlisted: int = 0


def read_list(
    data: bytes, source: str, selection: Selection | None = None, action: Action = "block"
) -> Reading:
    """The list in a file's bytes. One with no entries, or mostly bad lines, is a UsageError."""
    context = Context(source, action, selection or Selection())
    tally = Gatherer(context)
    for items in _items(unpack(data, source), context):
        tally.add(items)
        if tally.bad > max(tally.good, _HOPELESS):
            break
        if tally.taken > limits.MAX_ENTRIES:
            raise UsageError(
                f"{source} has more than the limit of {limits.MAX_ENTRIES:,} entries; split it"
                " into several lists"
            )
    examples = "; ".join(f"line {number}: {problem}" for number, problem in tally.examples)
    if tally.bad > tally.good:
        raise UsageError(
            f"{source} is refused, as most of its lines are bad ({examples}); an entry is an"
            " address, network, range or domain, and `column:` picks it from a table"
        )
    entries, reasons = tally.entries(), tally.unlisted()
    unlisted = ", ".join(f"{count:,} with {why}" for why, count in reasons.most_common(5))
    if tally.bad:
        lines = "line" if tally.bad == 1 else "lines"
        context.warnings.append(f"skipped {tally.bad:,} bad {lines} ({examples})")
    warning = "; ".join(context.warnings)
    if not len(entries):
        least = context.selection.min_score
        scored = f" with a score of {least:g} or more" if tally.good and least is not None else ""
        if not unlisted:
            raise UsageError(f"{source} has no entries{scored}")
        other = "allow" if action == "block" else "block"
        raise context.error(
            f"has no entries to {action}{scored} (not listed: {unlisted}{'; ' * bool(warning)}"
            f"{warning}); if it is meant as a list to {other}, put it under `{other}:`, or else"
            " name the field or set to take with `where:` in the rules file"
        )
    if unlisted:
        log.info("%s: not listed: %s", source, unlisted)
    return Reading(entries, f"{source}: {warning}" if warning else None, reasons.total())


def read_entries(written: Sequence[str], source: str) -> Entries:
    """Entries typed one by one. A single bad one is a UsageError."""
    text = pa.array([entry.encode(errors="replace").decode() for entry in written], pa.string())
    words = find_words(text)
    entries, valid = parse_entries(words.text)
    good = set(words.rows[valid].tolist())
    for row, entry in enumerate(written):
        if row not in good or not is_one_word(entry):
            raise UsageError(
                f"{source}: {entry[:80]!r} is not one address, network, range or domain"
            )
    return Entries.union([entries])


def _items(content: bytes, context: Context) -> Iterator[Items]:
    if document := as_json(content):
        return json_items(document, context)
    limits.check_records(content.count(b"\n"), "lines", context.source)
    table = find_table(content, context)
    if not (table and table.is_certain) and (dialects := find_dialects(content)):
        return server_items(content, dialects, context)
    if table:
        return table_items(content, table, context)
    if context.where:
        raise context.error("has no headings, keys or sets for `where` to choose by")
    return line_items(content)
