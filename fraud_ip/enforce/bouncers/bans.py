"""Our decisions in the form of CrowdSec's."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from fraud_ip.enforce.decisions.decider import BLOCK, CHALLENGE, LISTED
from fraud_ip.enforce.export.blocked import Blocked

ORIGIN = "fraud-ip"
#: A ban must have a duration. A list's has no end, and is renewed long before this is over.
_WITHOUT_END = 7 * 86400


@dataclass(frozen=True)
class Ban:
    """`until` is in epoch seconds."""

    value: str
    scenario: str
    until: float | None = None
    #: Or `captcha`, for a challenge.
    type: str = "ban"

    @property
    def id(self) -> int:
        """The same in every process, and small enough for a double."""
        return int.from_bytes(hashlib.sha256(self.value.encode()).digest()[:6], "big")

    @property
    def scope(self) -> str:
        return "Range" if "/" in self.value else "Ip"

    def is_over(self, now: float) -> bool:
        return self.until is not None and self.until <= now

    def document(self, now: float) -> dict[str, Any]:
        """nginx's bouncer needs the seconds in a duration, and takes none at all as for ever."""
        left = _WITHOUT_END if self.until is None else max(math.ceil(self.until - now), 0)
        return {
            "id": self.id,
            "origin": ORIGIN,
            "type": self.type,
            "scope": self.scope,
            "value": self.value,
            "duration": f"{left // 3600}h{left // 60 % 60}m{left % 60}s",
            "scenario": self.scenario,
        }


def bans_of(decisions: pa.Table) -> Iterator[Ban]:
    """A reason quotes the log, and some bouncers hand a scenario to a script. So it is a name."""
    columns = [decisions[name].to_pylist() for name in ("client", "action", "basis", "name")]
    ends = decisions["until"].cast(pa.int64()).to_pylist()
    for client, action, basis, name, end in zip(*columns, ends, strict=True):
        scenario = {BLOCK: "manual", CHALLENGE: "manual", LISTED: f"list:{name}"}.get(basis, name)
        kind = "captcha" if action == "challenge" else "ban"
        yield Ban(client, f"{ORIGIN}/{scenario}", end and end / 1e6, kind)


def bans_in(blocked: Blocked) -> list[Ban]:
    """Without host names, which no bouncer can block."""
    others = set(blocked.listed.others)
    return [ban for ban in bans_of(blocked.entries) if ban.value not in others]
