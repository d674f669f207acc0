"""Spark's patterns as DuckDB's: for LIKE, Java's regular expressions, and formats of times."""

import itertools
import re
from typing import NamedTuple

from fraud_ip.query.exact.values import (
    BOOLEAN,
    STRING,
    TIMESTAMP,
    Value,
    in_common_era,
    literal_text,
    matching,
    quoted,
    refusal,
    unless,
)

_LINE_ENDS, _SPACE = r"\n\r\x{85}\x{2028}\x{2029}", r"\t-\r "
_ESCAPE = r"\\[dwtnr!-/:-@\[-`{-~]"
_IN_CLASS = rf"(?:[^\\\[\]&-]-[^\\\[\]&-]|(?:{_ESCAPE}|\\s|[^\\\[\]&-])(?!-[^\]])|&(?![&-]))"
#: What Java and RE2 read alike, or can be made to. Nothing possessive, and no looking around.
_PIECE = re.compile(
    rf"\[\^?(?!\^)-?{_IN_CLASS}+-?\]|{_ESCAPE}|\\[DWsSb]|\((?:\?:|(?!\?))"
    r"|(?:[*+?]|\{(?:0|[1-9]\d*)(?:,(?:0|[1-9]\d*)?)?\})\??(?![*+?{])|[^\\\[({*+?]"
)
_REWRITTEN = {".": f"[^{_LINE_ENDS}]", r"\s": f"[{_SPACE}]", r"\S": f"[^{_SPACE}]"}
#: With these in a pattern, the two differ on such text.
_DOUBTS = {"$": f"[{_LINE_ENDS}]$", r"\b": r"[^\x00-\x7f]", "(?i)": r"[\x{17f}\x{212a}]"}

#: The letters whose case depends on their place or on the version of Unicode.
_ODD_CAPITALS = (
    r"[\x{130}\x{3a3}\x{1c89}\x{2c2f}\x{a7c0}-\x{a7f5}\x{10570}-\x{10595}\x{10d50}-\x{10d65}"
    r"\x{16ea0}-\x{16eb8}]"
)
_NOT_PLAIN = r"[^\x00-\xde\xe0-\x{148}\x{14a}-\x{17f}\x{400}-\x{4ff}\p{Lo}\p{P}\p{Sc}\x{fffd}]"

#: Each field of a time, with the text that can be read as it.
_FIELDS = {
    "yyyy": ("%Y", r"[1-9]\d{3}"),
    "MM": ("%m", r"\d\d"),
    "dd": ("%d", r"\d\d"),
    "HH": ("%H", r"([01]\d|2[0-3])"),
    "mm": ("%M", r"[0-5]\d"),
    "ss": ("%S", r"[0-5]\d"),
    "SSS": ("%g", r"\d{3}"),
    "MMM": ("%b", "[A-Z][a-z]{2}"),
}
_WRITTEN = {"yy": "%y", "MMMM": "%B", "E": "%a", "EEE": "%a", "EEEE": "%A", "H": "%-H", "d": "%-d"}
_DEFAULT_FORMAT = Value("", STRING, literal="yyyy-MM-dd HH:mm:ss")


class Regex(NamedTuple):
    sql: str
    groups: int
    #: The text to search, which fails where the engines would differ.
    subject: str


def like(text: Value, pattern: Value, escape: str = "\\") -> Value:
    mark = re.escape(escape)
    if len(escape) != 1 or escape in "%_" or not escape.isascii():
        raise refusal("this ESCAPE")
    plain = f"({text.sql} LIKE {pattern.sql})"
    if not isinstance(pattern.literal, str):
        has_escape = f"contains({pattern.sql}, {quoted(escape)})"
        return Value(unless(has_escape, "an escape in a computed pattern", plain), BOOLEAN)
    if escape not in pattern.literal:
        return Value(plain, BOOLEAN)
    if not re.fullmatch(f"(?s)([^{mark}]|{mark}[%_{mark}])*", pattern.literal):
        raise refusal("a LIKE pattern that escapes an ordinary character")
    return Value(f"({text.sql} LIKE {pattern.sql} ESCAPE {quoted(escape)})", BOOLEAN)


def lower(text: Value) -> Value:
    return _in_case("lower", text, _ODD_CAPITALS)


def upper(text: Value) -> Value:
    return _in_case("upper", text, _NOT_PLAIN)


def _in_case(function: str, text: Value, doubtful: str) -> Value:
    is_odd = f"regexp_matches({text.sql}, '{doubtful}')"
    return Value(
        unless(is_odd, f"{function}() of a rare letter", f"{function}({text.sql})"), STRING
    )


def regex(text: Value, pattern: Value, *, captures: bool = False, repeats: bool = False) -> Regex:
    """With `captures` it matters where a match is, and with `repeats` where the next ones are."""
    written = literal_text(pattern, "a regular expression")
    body = written.removeprefix("(?i)")
    flags, pieces = ["(?i)"] * (body != written), _PIECE.findall(body)
    has_inner_anchor = any(
        (a == "$" and b not in ("|", ")")) or (b == "^" and a not in ("|", "(", "(?:"))
        for a, b in itertools.pairwise(pieces)
    )
    if "".join(pieces) != body or has_inner_anchor or (flags and not body.isascii()):
        raise refusal(f"the regular expression {written!r}")
    try:
        bare = re.compile(
            "".join("(?:)" if piece in ("^", "$", r"\b") else piece for piece in pieces)
        )
    except (re.error, OverflowError):
        raise refusal(f"the regular expression {written!r}") from None
    has_loop = any(a == ")" and b[0] in "*+{" for a, b in itertools.pairwise(pieces))
    if (captures and has_loop) or (repeats and bare.match("")):
        raise refusal(f"a repeated group or an empty match of {written!r}")
    subject = text.sql
    if doubts := "|".join(_DOUBTS[piece] for piece in _DOUBTS if piece in flags + pieces):
        what = f"a rare character under the regular expression {written!r}"
        subject = unless(f"regexp_matches({subject}, '{doubts}')", what, subject)
    return Regex(quoted("".join(flags + list(map(_in_re2, pieces)))), bare.groups, subject)


def _in_re2(piece: str) -> str:
    if piece.startswith("["):
        return re.sub(r"\\.", lambda found: _SPACE if found[0] == r"\s" else found[0], piece)
    return _REWRITTEN.get(piece, piece)


def time_as_text(time: Value, form: Value = _DEFAULT_FORMAT) -> Value:
    codes = {field: code for field, (code, _) in _FIELDS.items()} | _WRITTEN
    text = "".join(codes.get(piece, piece.strip("'")) for piece in _pieces(form, {*codes}))
    return Value(in_common_era(time.sql, f"strftime({time.sql}, {quoted(text)})"), STRING)


def text_as_time(text: Value, form: Value = _DEFAULT_FORMAT) -> Value:
    pieces = _pieces(form, {*_FIELDS})
    letters = [piece[0] for piece in pieces if piece in _FIELDS]
    if "".join(sorted(letters, key="yMdHmsS".index)) not in ("yMdHmsS"[:n] for n in range(3, 8)):
        raise refusal(f"the format {form.literal!r}")
    parts = [_FIELDS.get(p) or (p.strip("'"), re.escape(p.strip("'"))) for p in pieces]
    codes, pattern = map("".join, zip(*parts, strict=True))
    sql = f"strptime({text.sql}, {quoted(codes)})"
    return Value(matching(text.sql, pattern, f"a time that is not {form.literal}", sql), TIMESTAMP)


def _pieces(form: Value, fields: set[str]) -> list[str]:
    written = literal_text(form, "a format")
    pieces = [found[0] for found in re.finditer(r"(?s)([A-Za-z])\1*|'\w+'(?!')|.", written)]
    if not pieces or any(
        p not in fields and not re.fullmatch(r"'\w+'|[-/:., _0-9]", p) for p in pieces
    ):
        raise refusal(f"the format {written!r}")
    return pieces
