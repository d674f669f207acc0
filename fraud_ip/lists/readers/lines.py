"""The forms that one line of a list takes, and the words in it that should be entries.

203.0.113.0/24 ; any note           plain lists, FireHOL, Spamhaus DROP; # and // start notes too
203.0.113.7  3                      an entry and its score, as in ipsum
203.0.113.7, 203.0.113.9            several entries
203.0.113.0  203.0.113.255  24 ...  DShield
label:203.0.113.10-203.0.113.20     P2P
203.0.113.10 - 203.0.113.20 , 0 , label    ipfilter, where a level from 127 up is not filtered
0.0.0.0 bad.example other.example   a hosts file
ExitAddress 203.0.113.7 2024-...    Tor's exit list; also `||bad.example^` and `- 203.0.113.7`

The common shapes are split by Arrow. Only the other lines go through Python.
"""

import contextlib
import re
import unicodedata
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraud_ip.base.arrays import Integers, Spans, as_mask
from fraud_ip.lists import limits
from fraud_ip.lists.readers.scores import parse_score

COMMENT_MARKS = ("#", ";", "//", "!")

_QUAD = r"\d{1,3}\.\d{1,3}\.\d{1,3}\.\d{1,3}"
_ONE_WORD = r"^(?:[\d./-]*\.[\d./-]*|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:/]*)$"
_COMMON = (
    _ONE_WORD,
    r"^(?P<word>[\d./]*\.[\d./]*)(?:[ \t,]+(?P<score>\d{1,9}))?(?:[ \t]+[#;].*)?$",
    # An ending of at most ten letters leaves out localhost.localdomain.
    r"^(?:(?:0\.0\.0\.0|127\.0\.0\.1)[ \t]+)?(?P<word>[\w.-]+\.[a-z]{2,10})$",
    rf"^[A-Za-z][^#;]*:(?P<word>{_QUAD}-{_QUAD})$",
    rf"^(?P<word>{_QUAD} - {_QUAD}) , (?P<score>0\d\d|100) ,",
)

# Seven colons or a double one, so that a time of day or a MAC address is not taken for IPv6.
_IPV6 = r"(?:[\da-fA-F]{1,4}:){6}[\da-fA-F:.]{3,15}|[\da-fA-F:]{0,34}::[\da-fA-F:.]{0,40}"
_ADDRESS = rf"(?:{_QUAD}|{_IPV6})"
_IS_ADDRESS = re.compile(_ADDRESS)
_IS_NETWORK = re.compile(rf"{_ADDRESS}(?:[/-][\da-fA-F:.]+|:\d+)?")
_IS_DOMAIN = re.compile(r"(?:\*?\.)?(?:[\w-]{1,63}\.){1,127}[^\W\d_][\w-]{1,62}\.?")
_SPACED = re.compile(rf"({_ADDRESS})( ?/ ?(?=\d)|(?: ?- ?| to )(?={_ADDRESS}|[\d.]+$))")
_NOTE = re.compile(r"#|(?<!:)//| ;")
_SEPARATORS = re.compile(r"[ ,;|]+")
_P2P_RANGE = re.compile(rf" ?({_QUAD}) ?- ?({_QUAD})")
_WRAPPED = re.compile(r"ExitAddress (\S+)(?: .*)?|\|\|([^^]+)\^|- (.*)")
_PREAMBLE = re.compile(
    r"(?:ExitNode|Published|LastStatus|Downloaded|@type) [\w :.-]+|\[Adblock.*\]|---"
)
_ASN = re.compile(r"ASN? ?\d+(?![\w.-])", re.IGNORECASE)
_SINKS = ("0.0.0.0", "127.0.0.1", "::", "::1", "0")
_OWN_NAMES = re.compile(r"localhost\d?(\.localdomain\d?)?|local|broadcasthost|ip6-\w+|0\.0\.0\.0")
_LOOKALIKES = str.maketrans(
    {
        **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"),
        **dict.fromkeys("\ufeff\u200b\u200e\u200f\u202a\u202c\x1a\"'\u2018\u2019\u201c\u201d"),
    }
)


@dataclass(frozen=True)
class Words:
    """The words that should be entries, each with its line's row and score (NaN for none)."""

    text: pa.StringArray
    rows: Integers
    scores: NDArray[np.float64]


def find_words(lines: pa.StringArray) -> Words:
    """The words of many lines. A comment has none, and a senseless line one that is no entry."""
    lines = pc.utf8_trim_whitespace(lines)
    lengths = Spans.of(lines).lengths
    overlong = np.flatnonzero(lengths > limits.MAX_LINE_BYTES)
    found = [Words(pa.repeat("", len(overlong)), overlong, np.full(len(overlong), np.nan))]
    is_comment = as_mask(pc.starts_with(lines, "#"))
    rows = np.flatnonzero((lengths > 0) & (lengths <= limits.MAX_LINE_BYTES) & ~is_comment)
    for pattern in _COMMON:
        fits = as_mask(pc.match_substring_regex(lines.take(rows), pattern))
        found.append(_split_by_pattern(lines, rows[fits], pattern))
        rows = rows[~fits]
    found.append(_split_one_by_one(lines, rows))
    return Words(
        pa.concat_arrays([part.text for part in found]),
        np.concatenate([part.rows for part in found]),
        np.concatenate([part.scores for part in found]),
    )


def _split_by_pattern(lines: pa.StringArray, rows: Integers, pattern: str) -> Words:
    text, scores = lines.take(rows), np.full(len(rows), np.nan)
    if pattern is _ONE_WORD:
        return Words(text, rows, scores)
    parts = pc.extract_regex(text, pattern)
    if "<score>" in pattern:
        written = pc.if_else(pc.equal(parts.field("score"), ""), "nan", parts.field("score"))
        scores = written.cast(pa.float64()).to_numpy()
    return Words(pc.replace_substring(parts.field("word"), " ", ""), rows, scores)


def _split_one_by_one(lines: pa.StringArray, rows: Integers) -> Words:
    text: list[str] = []
    counts, scores = [], []
    for line in lines.take(rows).to_pylist():
        words, score = split_line(line)
        text += map(_ascii_spelling, words)
        counts.append(len(words))
        scores.append(score)
    repeats = np.array(counts, np.intp)
    return Words(pa.array(text, pa.string()), rows.repeat(repeats), np.repeat(scores, repeats))


def split_line(line: str) -> tuple[list[str], float]:
    """One line's words, and its score."""
    line = tidy(line)
    if not line or line.startswith(COMMENT_MARKS) or _PREAMBLE.fullmatch(line):
        return [], np.nan
    if wrapped := _WRAPPED.fullmatch(line):
        line = "".join(part for part in wrapped.groups() if part)
    bare = _NOTE.split(line, maxsplit=1)[0]
    for candidate in (bare.rstrip(), line):
        label, _, tail = candidate.rpartition(":")
        is_note = candidate is line and _IS_NETWORK.fullmatch(bare.strip()) and bare != line
        if label and not is_note and (p2p := _P2P_RANGE.fullmatch(tail)):
            return [f"{p2p[1]}-{p2p[2]}"], np.nan
    bare = _closed_up(bare.rstrip())
    if looks_like_asn(bare):
        return ["AS"], np.nan  # what follows it only describes it
    first, *rest = _SEPARATORS.split(bare.strip(" ,;|"))
    if not rest:
        return [first], np.nan
    if _OWN_NAMES.fullmatch(rest[0].lower()) or (first in _SINKS and _IS_DOMAIN.fullmatch(rest[0])):
        return [name for name in rest if not _OWN_NAMES.fullmatch(name.lower())], np.nan
    if _IS_ADDRESS.fullmatch(first) and _IS_ADDRESS.fullmatch(rest[0]):
        return _after_two_addresses(first, rest)
    kind = _IS_NETWORK if _IS_NETWORK.fullmatch(first) else _IS_DOMAIN
    if kind.fullmatch(rest[0]):
        return [first, *rest], np.nan
    if kind is _IS_DOMAIN and any(map(_IS_NETWORK.fullmatch, rest)):
        return [bare], np.nan  # a name and an address: either could be the entry
    is_ipfilter = kind is _IS_NETWORK and "-" in first and "," in bare
    if is_ipfilter and 127 <= parse_score(rest[0]) <= 255:
        return [], np.nan
    return [first], parse_score(rest[0])


def _after_two_addresses(first: str, rest: list[str]) -> tuple[list[str], float]:
    second, *more = rest
    if second.startswith(("255.", "0.")):  # a netmask, or a Cisco wildcard, which is refused
        return [f"{first}/{second}"], np.nan
    if more and all(map(_IS_NETWORK.fullmatch, more)):
        return [first, *rest], np.nan
    is_block = first.endswith((".0", ".000", "::")) and second.endswith((".255", "ffff"))
    if is_block or (more and _is_network(first, second, more[0])):
        return [f"{first}-{second}"], parse_score(more[1]) if len(more) > 1 else np.nan
    return [f"{first} {second}"] if more else [first, second], np.nan


def _is_network(first: str, last: str, length: str) -> bool:
    """Whether these are the two ends of an IPv4 network of that length."""
    try:
        low, high = (int.from_bytes(bytes(map(int, a.split("."))), "big") for a in (first, last))
        return bool(high - low + 1 == 2 ** (32 - abs(int(length[:3]))))
    except ValueError:
        return False


def tidy(text: str) -> str:
    """Text with single spaces, and without what word processors and spreadsheets add."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    return " ".join(text.translate(_LOOKALIKES).replace("[.]", ".").split())


def is_one_word(text: str) -> bool:
    """Whether text has no room for a second entry or a note."""
    return not _SEPARATORS.search(_closed_up(tidy(text)))


def _closed_up(text: str) -> str:
    """Text that starts with `a - b`, `a to b` or `a / 24`, with that written as one word."""
    if spaced := _SPACED.match(text):
        return f"{spaced[1]}{'/' if '/' in spaced[2] else '-'}{text[spaced.end() :]}"
    return text


def looks_like_address(text: str) -> bool:
    """Whether tidy text has the shape of an address, a network or a range."""
    return bool(_IS_NETWORK.fullmatch(_closed_up(text.partition(" #")[0])))


def looks_like_domain(text: str) -> bool:
    """Whether tidy text has the shape of a domain."""
    return bool(_IS_DOMAIN.fullmatch(text))


def looks_like_asn(text: str) -> bool:
    """Whether text starts with the number of an autonomous system."""
    return bool(_ASN.match(text))


def starts_with_entry(text: str) -> bool:
    """Whether the first word of tidy text has the shape of an entry."""
    first = _ascii_spelling(_SEPARATORS.split(text, maxsplit=1)[0])
    return looks_like_address(first) or looks_like_domain(first)


def _ascii_spelling(word: str) -> str:
    """`203.0.113.*` as a network, and an international domain as logs have it."""
    if wild := re.fullmatch(r"(?:\d+\.){1,3}\*(?:\.\*)*", word):
        return f"{wild[0].replace('*', '0')}/{32 - 8 * word.count('*')}"
    if not word.isascii():
        with contextlib.suppress(UnicodeError):
            prefix = "*." if word.startswith(("*.", ".")) else ""
            return prefix + word.lstrip("*.")[:300].encode("idna").decode()
    return word
