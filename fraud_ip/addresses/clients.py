"""The one spelling of a client: dotted IPv4, RFC 5952 IPv6, or a lower-case host name."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.addresses.ipv4 import format_ipv4, formatted_lengths, parse_ipv4
from fraud_ip.addresses.ipv6 import format_ipv6, parse_ipv6
from fraud_ip.base.arrays import Spans, as_mask, only, replace_rows

_LONGEST_NAME = 253
_LONGEST_LABEL = 63
_ZONE = r"(?:%[\w.~%-]+)?"
_PORT = r"(?::\d{1,5})?"
# Without brackets a port can be told from an IPv6 group only after a dot or a zone id.
_DECORATED = (
    rf"^(?:\[(?P<bracketed>[\w.]*:[\w:.]*|[\d.]+){_ZONE}\]{_PORT}"
    rf"|(?P<zoned>\w*:\w*:[\w:.]*)%[\w.~%-]+{_PORT}"
    rf"|(?P<plain>(?:\w*:\w*:[\w:]*\.)?[\w.-]*\w)\.?{_PORT})$"
)
# The last label starts with a letter, so that a mistyped address is not taken for a name.
_HOST_NAME = r"^(?:\w[\w-]*\.)*[a-z](?:[\w-]*\w)?$"
# Nor is it if a letter has slipped into that label, as in 203.0.113.l7 or 2O3.0.113.x.
_MISTYPED = r"^(?:[\dilo]{1,3}\.){3}(?:[^.]*\d[^.]*|[a-z]|[ilox]{2,3})$|^\d+\.\d+\.[a-z]\d+$"


def canonical(text: pa.StringArray) -> pa.StringArray:
    """Each client in its one spelling, or null where the text is no address and no host name.

    Ports, brackets, zone ids and a trailing dot go, and IPv4-mapped addresses become IPv4.
    """
    if isinstance(text, pa.ChunkedArray):
        text = text.combine_chunks()
    text = text.cast(pa.string())
    clients = _addresses(text)
    rows = np.flatnonzero(as_mask(clients.is_null()) & (Spans.of(text).lengths > 0))
    if len(rows) == 0:
        return clients
    parts = pc.extract_regex(text.take(rows), _DECORATED)
    bare = pc.binary_join_element_wise(*parts.flatten(), "")
    return replace_rows(clients, rows, pc.coalesce(_addresses(bare), _host_names(bare)))


def _addresses(text: pa.StringArray) -> pa.StringArray:
    numbers, is_ipv4 = parse_ipv4(text)
    is_canonical = is_ipv4 & (formatted_lengths(numbers) == Spans.of(text).lengths)
    clients = only(is_canonical, text)
    rows = np.flatnonzero(~is_ipv4)
    if len(rows):
        rows = rows[as_mask(pc.match_substring(text.take(rows), ":"))]
    if len(rows):
        halves, valid = parse_ipv6(text.take(rows))
        mapped = (halves[:, 0] == 0) & (halves[:, 1] >> 32 == 0xFFFF)
        numbers[rows[mapped]] = halves[mapped, 1].astype(np.uint32)
        is_ipv4[rows[mapped]] = True
        valid &= ~mapped
        clients = replace_rows(clients, rows[valid], format_ipv6(halves[valid]))
    rows = np.flatnonzero(is_ipv4 & ~is_canonical)
    return replace_rows(clients, rows, format_ipv4(numbers[rows]))


def _host_names(text: pa.StringArray) -> pa.StringArray:
    names = pc.ascii_lower(text)
    lengths = Spans.of(names).lengths
    valid = as_mask(pc.match_substring_regex(names, _HOST_NAME)) & (lengths <= _LONGEST_NAME)
    valid &= ~as_mask(pc.match_substring_regex(names, _MISTYPED))
    long = np.flatnonzero(valid & (lengths > _LONGEST_LABEL))
    if len(long):
        long_label = f"[^.]{{{_LONGEST_LABEL + 1}}}"
        valid[long] = ~as_mask(pc.match_substring_regex(names.take(long), long_label))
    return pc.if_else(valid, names, None)
