"""Lists in JSON: one object a line, as in Spamhaus DROP, or one document, as APIs give them.

An entry is the value of the key that `column` names, or else of a key such as `cidr` or
`ipAddress`, at any depth. A bare array of strings is a list too. Other objects are metadata.
Domains and keys such as `customer_ip` take a second pass, once the whole file has been seen.
"""

import json
import math
import re
from collections.abc import Iterator

from fraud_ip.errors import UsageError
from fraud_ip.lists import limits
from fraud_ip.lists.readers.context import PLAIN, Context
from fraud_ip.lists.readers.items import BYTES_AT_ONCE, Item, Items, batched, block_spans
from fraud_ip.lists.readers.json import onionoo
from fraud_ip.lists.readers.json.finder import Finder
from fraud_ip.lists.readers.json.pieces import BadJsonError, ExtraDataError, parse
from fraud_ip.lists.readers.lines import COMMENT_MARKS

_START = re.compile(rb'\s*(\{|\[\s*[{"\]])')
_NOTES = re.compile(rb'(?:(?:(?:#|//|```)[^\n]*)?\n){1,50}(?=[\[{][\s{]*")')


def as_json(content: bytes) -> bytes | None:
    """None if it is none. Comments above it, and a code block's fence, become blank lines."""
    if notes := _NOTES.match(content):
        return b"\n" * notes[0].count(b"\n") + content[notes.end() :].rstrip().removesuffix(b"```")
    return content if _START.match(content) else None


def json_items(content: bytes, context: Context) -> Iterator[Items]:
    """The items of JSON lines, or of a document. All of a document counts as its first line."""
    records = content.count(b"{") + content.count(b"[")
    limits.check_records(records, "arrays and objects", context.source)
    return batched(_items(content, context))


def _items(content: bytes, context: Context) -> Iterator[Item]:
    source = context.source
    try:
        exits = None if context.selection.column else onionoo.exits(content)
        document = parse(content, 0, len(content)) if exits is None else exits
        for finder in _passes(context):
            yield from finder.find(document, 1)
    except ExtraDataError:
        limits.check_records(content.count(b"\n"), "lines", source)
        for finder in _passes(context):
            yield from _line_items(content, finder)
    except BadJsonError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise UsageError(f"{source}, line {line}: {error}") from None
    except (RecursionError, ValueError):
        raise UsageError(f"{source} is not JSON of any list's shape") from None


def _passes(context: Context) -> Iterator[Finder]:
    yield (first := Finder(context))
    if keys := first.candidates.choose(context):
        yield Finder(context, keys)


def _line_items(content: bytes, finder: Finder) -> Iterator[Item]:
    for number, line in enumerate(_lines(content), 1):
        if isinstance(line, str) and (not line or line.startswith(COMMENT_MARKS)):
            continue
        try:
            value = json.loads(line) if isinstance(line, str) else parse(content, *line)
            yield from finder.find(value, number)
        except (RecursionError, ValueError):
            if not finder.chosen:
                yield "(not JSON)", number, math.nan, PLAIN


def _lines(content: bytes) -> Iterator[str | tuple[int, int]]:
    """Each line, or the span of one that is too long to copy."""
    for start, end in block_spans(content):
        if end - start > BYTES_AT_ONCE:
            yield start, end
        else:
            yield from map(str.strip, content[start:end].decode().split("\n"))
