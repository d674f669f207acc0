"""Scores, as feeds and spreadsheets write them: `3`, `0.9`, `0,9`, `85%`, `1 200,5`."""

import math
import re
import unicodedata
from collections.abc import Iterable

_PLAIN = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,. '\u2019])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_FRACTION = re.compile(r"[+-]?\d+([.,])(?:\d{1,2}|\d{4,}) ?%?")


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cells plainly use."""
    return {found[1] for found in map(_FRACTION.fullmatch, cells) if found}


def parse_score(text: str, decimal_mark: str | None = ".") -> float:
    """A number, or NaN. `1,200` and `1.200` are read only where the decimal mark is known."""
    if len(text) > 64:
        return math.nan
    if text.isascii() and text.isdigit():
        return float(text)
    number = unicodedata.normalize("NFKC", text).strip().removesuffix("%").rstrip()
    ambiguous = _AMBIGUOUS.fullmatch(number)
    if ambiguous and decimal_mark is None:
        return math.nan
    if (grouped := _GROUPED.fullmatch(number)) and not (ambiguous and ambiguous[1] == decimal_mark):
        number = number.replace(grouped[1], "")
    number = number.replace(",", ".")
    return float(number) if _PLAIN.fullmatch(number) else math.nan
