"""What each kind of incident counts, and how much of it is too much."""

from collections.abc import Mapping
from typing import NamedTuple

from fraud_ip.rules.watching import CARD_TESTING, FLOOD, STUFFING, SWARM


class Kind(NamedTuple):
    """A sale raises a minute's `figure` along with its `rest`, and an attack only the figure."""

    title: str
    #: What the figure counts, and what it is a part of.
    counts: str
    among: str
    #: How many times the expected figure it takes.
    factor: float
    #: By the minutes of a window: the least that its figures add up to.
    floors: Mapping[int, int]


KINDS = {
    STUFFING: Kind(
        "Credential stuffing",
        "addresses a minute fail to log in",
        "those that try",
        3,
        {5: 20, 10: 25, 30: 61},
    ),
    CARD_TESTING: Kind(
        "Card testing",
        "addresses a minute fail to pay",
        "those that try",
        3,
        {5: 12, 10: 21, 30: 45},
    ),
    SWARM: Kind(
        "A swarm of scrapers",
        "addresses a minute fetch one page and nothing else",
        "all addresses",
        4,
        {5: 60, 10: 80, 30: 150},
    ),
    FLOOD: Kind("A flood", "requests a minute go to one route", "all requests", 10, {5: 1500}),
}
#: Each source has figures of its own, so a login that shows in both is never added up. A series is
#: stored as its place here, and the first to tell an incident gives its reason.
SERIES = (
    *(("events", kind) for kind in (STUFFING, CARD_TESTING)),
    *(("requests", kind) for kind in (STUFFING, CARD_TESTING, SWARM, FLOOD)),
)
VISITS, ROUTES = SERIES.index(("requests", SWARM)), SERIES.index(("requests", FLOOD))
