"""Lines whose client a visitor could have chosen. They are read as ever, but must block nobody.

A format says so in the field `forgeable`, with one of the reasons below. Other lines are in doubt
only for the line before them, which may have spilled a visitor's text into theirs.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.addresses import canonical
from fraud_ip.base.arrays import Integers, Mask, Spans, as_mask, only
from fraud_ip.parsing.fields import Format
from fraud_ip.parsing.proxies import TrustedProxies
from fraud_ip.parsing.text.patterns import ADDRESS, PORT, Columns, kept, matches

UNTRUSTED, NO_PEER, TWO_READINGS = "untrusted", "no peer", "two readings"
OTHER_HEADER, ERROR_LOG, SPLIT = "other header", "error log", "split"

_OWN_FORMAT = "set log.format to the server's own format string"
#: The cause and the remedy of each.
ADVICE = {
    UNTRUSTED: "log.format is untrusted. Have the server log the peer ($remote_addr or %a) first"
    f" and each header in quotes, and {_OWN_FORMAT}",
    NO_PEER: "the client is taken from a header. Have the server log the peer too ($remote_addr,"
    " %a, Front Door's socketIp, or in Envoy's JSON downstream_direct_remote_address), and name"
    " your proxies in trusted.proxies",
    TWO_READINGS: "more than one address could be the peer. Have the server log the peer first and"
    f" each header in quotes, and {_OWN_FORMAT}",
    OTHER_HEADER: "the quoted field after the user agent is not X-Forwarded-For. Have the server"
    f" log that header, and {_OWN_FORMAT}",
    ERROR_LOG: "in nginx's error log, a newline in a path forges whole lines. Read only the access"
    " log, and give error_log a file of its own",
    SPLIT: "the container runtime split a long line, and the rest starts with the visitor's text."
    " Have the shipper join the parts",
}

# Unlike `ADDRESS`, this is no time of day.
_IP = rf"(?:\[?(?:\d+\.\d+\.\d+\.\d+|[\w:]*::[\w:.%]*|(?:\w+:){{6}}[\w:.%]+)\]?{PORT})"
# These are before the first quote, where a header or a user name can imitate the columns beside it.
_FIRST, _NEXT = rf'(?:[^"]*[ ,])?{_IP}', rf'(?:[^"]*[ ,\[])?{_IP}(?:[ ,\]:]|$)'
PEER_AND_TIME = rf'{_FIRST} - [^"]*\[\d+/\w+/\d+:[^"]*\] "'
PEER_AND_ADDRESS = f"{_FIRST} - {_NEXT}"
TWO_ADDRESSES = f"{_FIRST}[ ,]{_NEXT}"
FORWARDED = rf"(?:.*[ ,])?(?:{ADDRESS}|unknown|unix:)$|-$"
_LONGEST_ERROR = 2048  # NGX_MAX_ERROR_STR


def marks(mark: str, rows: Mask) -> pa.StringArray:
    """A column that has the mark in these rows, and null in the others."""
    return only(rows, pa.repeat(mark, len(rows)))


def doubt(columns: Columns, reason: str, rows: Mask) -> Columns:
    """The columns, with a reason for those rows that have none yet."""
    if not rows.any():
        return columns
    found = marks(reason, rows)
    return columns | {"forgeable": pc.coalesce(columns.get("forgeable", found), found)}


def doubting(parse: Format, reason: str, pattern: str = "", field: str | None = None) -> Format:
    """The format, which doubts each line that matches the pattern, or whose field does."""

    def doubted(lines: pa.StringArray) -> tuple[Mask, Columns]:
        claimed, columns = parse(lines)
        if not claimed.any() or (field and field not in columns):
            return claimed, columns
        text = columns[field] if field else kept(claimed, lines)
        return claimed, doubt(columns, reason, matches(pattern, text))

    return doubted


def with_spills(columns: Columns, lines: pa.StringArray) -> Columns:
    """Doubt the lines that may be the rest of an earlier one."""
    spills, streams = columns.pop("spill", None), columns.pop("stream", None)
    innermost = columns.pop("line", lines)
    if spills is None or spills.null_count == len(spills):
        return columns
    # Never more than nginx wrote: a stray byte is one character, and an empty wrapper has no time.
    has_time = Spans.of(columns["time"]).lengths > 0 if "time" in columns else False
    sizes = has_time * pc.utf8_length(pc.coalesce(innermost, lines)).fill_null(0).to_numpy()
    streams = pa.nulls(len(lines), pa.string()) if streams is None else streams
    has_stream, one_stream = as_mask(streams.is_valid()), np.zeros(len(lines), np.intp)
    numbers = streams.fill_null("").dictionary_encode().indices.to_numpy()
    for reason, steps, reach in ((ERROR_LOG, sizes, _LONGEST_ERROR), (SPLIT, one_stream + 1, 1)):
        does_spill = as_mask(pc.equal(spills, reason))
        # After a line that names no stream, such a name may be the visitor's text.
        for own, groups in ((has_stream, numbers), (~has_stream, one_stream)):
            if (does_spill & own).any():
                columns = doubt(columns, reason, _within(reach, does_spill & own, steps, groups))
    return columns


def _within(reach: int, does_spill: Mask, sizes: Integers, streams: Integers) -> Mask:
    """Which lines start so near after a spill in their stream.

    What came before these lines is unknown, so a stream with any spill is taken to start with one.
    """
    order = np.argsort(streams, kind="stable")
    does_spill, sizes, streams = does_spill[order], sizes[order], streams[order]
    starts, never = np.cumsum(sizes) - sizes, -reach - 1
    earlier = np.append(never, np.maximum.accumulate(np.where(does_spill, starts, never))[:-1])
    is_near = (starts - earlier <= reach) | (starts - starts[streams.searchsorted(streams)] < reach)
    found = np.empty(len(order), np.bool_)
    found[order] = is_near & np.isin(streams, streams[does_spill])
    return found


def with_other_headers(columns: Columns, proxies: TrustedProxies) -> Columns:
    """A proxy ends X-Forwarded-For with an address, so a field that ends otherwise is not that."""
    guessed = columns.pop("guessed", None)
    if guessed is None or not proxies:
        return columns
    is_other = (Spans.of(guessed).lengths > 0) & ~matches(FORWARDED, guessed)
    if not is_other.any():
        return columns
    is_relayed = as_mask(guessed.is_valid()) & proxies.trusts(canonical(columns["client"]))
    return doubt(columns, OTHER_HEADER, is_relayed & (is_other & is_relayed).any())


def split_parts(inner: pa.StringArray) -> Columns:
    """Marks the lines that Docker cut off at 16 KiB. A whole one of that size has its newline."""
    spans = Spans.of(inner)
    is_part = (spans.lengths > 16_000) & (spans.last_bytes() != ord("\n"))
    if not is_part.any():
        return {}
    return {"spill": marks(SPLIT, is_part & as_mask(pc.less_equal(pc.utf8_length(inner), 16_384)))}
