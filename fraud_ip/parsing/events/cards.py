"""A card number where its fingerprint should be. Only its first six and last four digits stay."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Mask, Spans, replace_rows, windows
from fraud_ip.parsing.text.patterns import extract, joined

_MOST_DIGITS = 19
_GAP = r"[^0-9A-Za-z]{1,3}"
#: Beside a letter, digits are part of a fingerprint.
_NUMBERS = (
    rf"[^0-9A-Za-z]*(?P<digits>(?:\d(?:{_GAP})?){{11,18}}\d)[^0-9A-Za-z]*$",
    r"(?:.*?[^0-9A-Za-z])?(?P<digits>\d{13,19})(?:[^0-9A-Za-z]|$)",
    rf"(?:.*?[^0-9A-Za-z])??(?P<digits>\d{{4}}(?:(?:{_GAP}\d{{4}}){{3}}|{_GAP}\d{{6}}{_GAP}\d{{4,5}}))"
    r"(?:[^0-9A-Za-z]|$)",
)


def masked(cards: pa.StringArray) -> pa.StringArray:
    """What stands around a number, such as its expiry or its code, goes too."""
    for pattern in _NUMBERS:
        is_found, groups = extract(pattern, cards)
        if groups:
            digits = pc.replace_substring_regex(groups["digits"], r"\D", "")
            digits = digits.filter(is_real := _pass_luhn(digits))
            first, last = pc.utf8_slice_codeunits(digits, 0, 6), pc.utf8_slice_codeunits(digits, -4)
            cards = replace_rows(
                cards, np.flatnonzero(is_found)[is_real], joined(first, "******", last)
            )
    return cards


def _pass_luhn(numbers: pa.StringArray) -> Mask:
    spans = Spans.of(pc.utf8_lpad(numbers, _MOST_DIGITS, "0"))
    digits = windows(spans.data, spans.starts, _MOST_DIGITS).astype(np.int64) - ord("0")
    digits[:, 1::2] *= 2
    passes: Mask = (digits // 10 + digits % 10).sum(axis=1) % 10 == 0
    return passes
