"""Tells which servers' rules a text holds, and hands each line to the first that knows it."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.lists import limits
from fraud_ip.lists.readers.context import PLAIN, Context
from fraud_ip.lists.readers.items import Item, Items, batched, blocks
from fraud_ip.lists.readers.lines import starts_with_entry, tidy
from fraud_ip.lists.readers.servers.apache import Apache
from fraud_ip.lists.readers.servers.braces import Braces
from fraud_ip.lists.readers.servers.dialect import Dialect
from fraud_ip.lists.readers.servers.ipset import Ipset
from fraud_ip.lists.readers.servers.iptables import Iptables
from fraud_ip.lists.readers.servers.sets import Sets
from fraud_ip.lists.readers.servers.worded import Worded

_DIALECTS: tuple[type[Dialect], ...] = (Apache, Iptables, Ipset, Braces, Worded)
#: A firewall's comment may hold any word.
_COMMENT = re.compile(r"""(?:--|(?<=\s))comment\s+("[^"]*"|'[^']*'|\S+)|(?:^|(?<=[\s;{}]))#.*""")
_LABELLED = re.compile(r": ?[\d.]{7,15} ?- ?[\d.]{7,15}$")


def find_dialects(content: bytes) -> list[type[Dialect]]:
    """The dialects of which the text has a sign, on any line."""
    ends = pa.py_buffer(np.array([0, len(content)], np.int64))
    text = pa.Array.from_buffers(pa.large_string(), 1, [None, ends, pa.py_buffer(content)])

    def has(sign: str) -> bool:
        return bool(pc.match_substring_regex(text, f"(?im){sign}")[0].as_py())

    if not has("|".join(dialect.SIGN for dialect in _DIALECTS)):
        return []
    return [dialect for dialect in _DIALECTS if has(dialect.SIGN)]


def server_items(content: bytes, kinds: list[type[Dialect]], context: Context) -> Iterator[Items]:
    """The entries of the rules. Any other line is read as in a plain list."""
    if others := context.where.keys() - {"set"}:
        raise context.error(f"has no field {min(others)!r} for `where`; rules have only `set`")
    return batched(_items(content, kinds, context), has_scores=False)


def _items(content: bytes, kinds: list[type[Dialect]], context: Context) -> Iterator[Item]:
    sets = Sets(context)
    worded = Worded(context, sets)
    dialects = [worded if kind is Worded else kind(context, sets) for kind in kinds]
    for number, written in _lines(content):
        if len(written) > limits.MAX_LINE_BYTES:
            yield written, number, np.nan, PLAIN
            continue
        line = tidy(
            _COMMENT.sub("", written) if "#" in written or "comment" in written else written
        )
        if not line or line.startswith((";", "//")):
            continue
        worded.indent = len(written) - len(written.lstrip())
        for dialect in dialects:
            if (found := dialect.read(line)) is not None:
                break
        else:  # among a server's rules, `word name.example` is no entry
            is_foreign = kinds != [Worded] and _is_words(line)
            as_plain = [(written, sets.group(worded.title))]
            found = dialects[0].read_other(line) if is_foreign else as_plain
        for text, group in found:
            yield text, number, np.nan, group
    sets.settle()


def _lines(content: bytes) -> Iterator[tuple[int, str]]:
    """Each line and its number. One that ends in a backslash goes on in the next."""
    begun, lines = "", (line for block in blocks(content) for line in block.split("\n"))
    for number, line in enumerate(lines, 1):
        if line.endswith("\\") and "#" not in line and len(begun) <= limits.MAX_LINE_BYTES:
            begun += f"{line[:-1]} "
        else:
            yield number, begun + line
            begun = ""
    if begun:
        yield number, begun


def _is_words(line: str) -> bool:
    return line[0].isalpha() and not starts_with_entry(line) and not _LABELLED.search(line)
