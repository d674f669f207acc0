"""What the rules say about incidents. docs/incidents.md has the meaning of each part."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fraud_ip.rules.filters import Filter
from fraud_ip.rules.threshold import Gauge

STUFFING, CARD_TESTING, SWARM, FLOOD = KINDS = ("stuffing", "card-testing", "swarm", "flood")
#: How the name of a gauge starts. Its source and its kind of incident follow.
GAUGE = "gauge "


@dataclass(frozen=True)
class Watching:
    """With no `kinds`, nothing is learned."""

    kinds: tuple[str, ...] = ()
    gauges: tuple[Gauge, ...] = ()
    #: Which requests are for assets, and which are a crawler's or an app's by their own account.
    assets: Filter | None = None
    agents: Filter | None = None
    #: The kinds during which everyone is challenged, each with its path if the rules give one.
    challenges: Mapping[str, str | None] = field(default_factory=dict)
