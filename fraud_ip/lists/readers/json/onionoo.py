"""Tor's exits, from the details of relays that the Tor Project's Onionoo service gives.

`exit_addresses` are measured, but only for IPv4. `or_addresses` are where a relay listens, whether
or not it is an exit. Unless told otherwise it leaves from there too, so those stand in for IPv6,
and for a new exit that has not been measured.
"""

import json
from collections.abc import Iterator
from typing import Any

_HEAD, _MOST_BYTES = 1024, 64 * 2**20
_NO_IPV6 = (None, {"reject": ["1-65535"]})


def exits(content: bytes) -> list[str] | None:
    """The exits' addresses, or None for a file that is not Onionoo's or tells of no exits."""
    is_onionoo = b'"relays_published"' in content[:_HEAD] and len(content) <= _MOST_BYTES
    if not (is_onionoo and b'"exit_addresses"' in content):
        return None
    has_policies = b'"exit_policy_v6_summary"' in content  # the URL chooses the fields
    try:
        relays = json.loads(content)["relays"]
        return [address for relay in relays for address in _of_relay(relay, has_policies)]
    except (ValueError, KeyError, TypeError, AttributeError):
        return None


def _of_relay(relay: dict[str, Any], has_policies: bool) -> Iterator[str]:
    yield from (measured := relay.get("exit_addresses", []))
    is_exit = bool(measured) or "Exit" in relay.get("flags", [])
    has_ipv6 = relay.get("exit_policy_v6_summary") not in _NO_IPV6 if has_policies else is_exit
    for listener in relay.get("or_addresses", []):
        address = listener.rpartition(":")[0].strip("[]")
        if has_ipv6 if ":" in address else is_exit and not measured:
            yield address
