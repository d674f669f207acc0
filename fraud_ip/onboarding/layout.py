"""What many lines show of a log and no single one does: which columns are a visitor's text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.addresses import canonical
from fraud_ip.base.arrays import Mask, as_mask
from fraud_ip.parsing.forgery import ADVICE, ERROR_LOG, FORWARDED, OTHER_HEADER, UNTRUSTED
from fraud_ip.parsing.parser import LogParser
from fraud_ip.parsing.proxies import TrustedProxies
from fraud_ip.parsing.text.patterns import ADDRESS, matches

#: The share of the proxies' lines that may lack a forwarded header.
_MOST_UNFORWARDED = 0.1
#: Health checks come with no such header, but ask for few paths.
_PATHS_OF_CHECKS = 2


class Suited(NamedTuple):
    log_format: str
    #: Why `auto` is unsafe, if it is.
    danger: str | None = None


def suited_format(
    lines: pa.BinaryArray, rows: pa.RecordBatch, proxies: Sequence[str]
) -> Suited | None:
    """A better `log.format` than `auto`, which read the lines as these rows."""
    has_client = as_mask(rows["client"].is_valid())
    is_sound = has_client & ~as_mask(rows["is_forgeable"])
    fields = LogParser("ncsa").fields(lines)
    absent = pa.nulls(len(lines), pa.string())
    peers, hosts, doubts = (fields.get(name, absent) for name in ("client", "host", "forgeable"))
    is_common = as_mask(doubts.is_null()) & matches(r"\d", fields.get("status", absent))
    trusted = TrustedProxies(proxies)

    def reads(log_format: str) -> bool:
        return LogParser(log_format).read(lines)["client"].null_count <= (~has_client).sum()

    if as_mask(pc.equal(doubts, ERROR_LOG)).any() and not is_sound.any():
        is_error_log = 2 * rows["status"].null_count > len(rows)
        return Suited("nginx-error", ADVICE[ERROR_LOG]) if is_error_log else None
    last_hops = canonical(pc.replace_substring_regex(peers, "^.*[ ,]", ""))
    is_header = matches("-$", peers) | (matches(".*,", peers) & ~trusted.trusts(last_hops))
    if (is_header & is_common).any():
        return Suited(UNTRUSTED, "the first column is a header, which a visitor can choose")
    if 2 * has_client.sum() < len(rows):
        return Suited(UNTRUSTED, "the format is not known, so a line that fits may be forged")
    if _is_other_header(fields.get("forwarded", absent), trusted.trusts(last_hops), rows):
        exact = next(filter(reads, ("combined", "vhost_combined")), UNTRUSTED)
        return Suited(exact, ADVICE[OTHER_HEADER])
    has_host = as_mask(hosts.is_valid()) & as_mask(peers.is_valid())
    if not has_host.any():
        is_plain = is_common & as_mask(rows["user_name"].is_null())
        return Suited("peer-first, auto") if 2 * is_plain.sum() > len(rows) else None
    named = LogParser("host-first").fields(lines).get("host", absent)
    has_name = as_mask(named.is_valid()) & ~matches(f"{ADDRESS}$", named)
    return Suited("host-first, auto") if has_name.any() else None


def _is_other_header(field: pa.StringArray, is_relayed: Mask, rows: pa.RecordBatch) -> bool:
    """Whether the field after the user agent is anything but a header that proxies append to."""
    is_present = as_mask(field.is_valid())
    is_absent = is_present & matches("-?$", field)
    is_other = is_present & ~is_absent & ~matches(FORWARDED, field)
    is_relayed = is_relayed & is_present
    is_bare = is_absent & is_relayed
    if len(rows["path"].filter(is_bare).unique()) <= _PATHS_OF_CHECKS:
        is_bare &= matches("Mozilla|Firefox", rows["user_agent"])
    return bool(
        (is_other & is_relayed).any()
        or np.mean(is_other) > 0.5
        or is_bare.sum() > _MOST_UNFORWARDED * is_relayed.sum()
    )
